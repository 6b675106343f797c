"""For each row, the rows that are most like it in a player's partners.

Rows are alike if a regression on the partners predicts about the same value for them. Unlike a
distance over all partners, that stays close with many partners and few rows. A number is then moved
by the small difference between the two predictions, to the nearest value that occurs. In the field
of imputation, this is predictive mean matching with local residual draws.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from mlflow_shapalign import deadlines
from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.importance.conditional.design import Design
from mlflow_shapalign.importance.conditional.neighbours import NeighbourSearch
from mlflow_shapalign.importance.conditional.partners import links
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.prepare import Problem

_LEAST_EXPLAINED = 0.05  # the share of a column's variance, below which matching changes little
_DETERMINED = 1e-6  # a share of variance that only rounding leaves
_MOST_PARTNER_COLUMNS = 100
_ROWS_PER_PARTNER_COLUMN = 5


class _Fit(NamedTuple):
    """Some columns of the design, and what their partners predict: both (rows, columns)."""

    actual: Floats
    predicted: Floats
    terms: int

    @property
    def unexplained(self) -> Floats:
        return np.square(self.actual - self.predicted).mean(axis=0)


class Match(NamedTuple):
    partners: list[str]  # the closest first
    alike: Indices  # (rows, repeats)
    giving: Indices  # as in `Donors`


def match_rows(
    problem: Problem, rows: Indices, players: Players, features: Indices
) -> dict[int, Match]:
    """Match these `rows` of X for each player that has partners among the `features`."""
    deadlines.check()
    design = Design.of(problem.rows.take(rows), features)
    clusters, settings = problem.clusters, problem.settings
    cluster = pd.factorize(rows if clusters is None else clusters.of_row[rows])[0]
    strength, player_of = links(design, cluster), players.of_feature[design.feature]
    search = NeighbourSearch(cluster, settings.n_repeats, settings.random_state)
    found = {}
    for player in np.unique(player_of[player_of < len(players)]).tolist():
        deadlines.check()
        own = np.flatnonzero(player_of == player)
        others = _partner_columns(design, strength, own)
        if not len(others):
            continue
        number = design.numbers.get(own[0]) if np.ptp(design.feature[own]) == 0 else None
        fit = _best_fit(design, own, others, number)
        if fit.unexplained.min() < 1 - _LEAST_EXPLAINED:
            partners = [problem.rows.names[f] for f in pd.unique(design.feature[others])]
            alike = search.nearest(fit.predicted)
            found[player] = Match(partners, alike, _giving_rows(fit, number, alike))
    return found


def _partner_columns(design: Design, strength: Floats, own: Indices) -> Indices:
    """All columns of the features linked to these, the closest first, as far as the rows allow."""
    of_column = strength[own].max(axis=0)
    of_column[own] = 0
    of_feature = np.zeros(design.feature.max() + 1)
    np.maximum.at(of_feature, design.feature, of_column)
    linked = np.flatnonzero(of_feature[design.feature])
    most = min(_MOST_PARTNER_COLUMNS, len(design.scores) // _ROWS_PER_PARTNER_COLUMN)
    return linked[np.argsort(-of_column[linked], kind="stable")[:most]]


def _best_fit(design: Design, own: Indices, others: Indices, number: Floats | None) -> _Fit:
    """By scores or, for a number, by values if that puts the rows in a better order."""
    by_scores = _regress(design.scores, own, others, number)
    if number is None:
        return by_scores
    known = np.flatnonzero(~np.isnan(number))

    def roughness(fit: _Fit) -> tuple[float, float]:
        in_order = known[np.argsort(fit.predicted[known, 0])]
        return np.square(np.diff(by_scores.actual[in_order, 0])).sum(), fit.unexplained[0]

    return min(_regress(design.values, own, others, number), by_scores, key=roughness)


def _regress(columns: Floats, own: Indices, others: Indices, number: Floats | None) -> _Fit:
    actual, given = columns[:, own], columns[:, others]
    predicted = given @ _coefficients(given, actual)
    if number is not None and np.isnan(number).any():
        known = ~np.isnan(number)  # a gap says nothing about the number's value
        given = given - given[known].mean(axis=0)
        predicted[:, 0] = given @ _coefficients(given[known], actual[known, 0])
        actual[~known, 0] = predicted[~known, 0]
    return _Fit(actual, predicted, len(others))


def _coefficients(given: Floats, actual: Floats) -> Floats:
    ridge = 1e-9 * len(given) * np.eye(given.shape[1])  # partners may be copies of each other
    return np.linalg.solve(given.T @ given + ridge, given.T @ actual).astype(float)


def _giving_rows(fit: _Fit, number: Floats | None, alike: Indices) -> Indices:
    """The rows to take the values from, given the rows that are `alike`: (rows, repeats)."""
    rows = len(alike)
    own = np.broadcast_to(np.arange(rows)[:, None], alike.shape)
    # A category or a gap that the partners determine must stay, even if too few rows share it.
    is_determined = fit.unexplained < _DETERMINED
    if number is None:
        return own if is_determined.all() else alike
    value, known = fit.actual[:, 0], ~np.isnan(number)
    if is_determined[1:].any():  # the column of its gaps
        alike = np.where(known[alike] == known[own], alike, own)
    # Residuals on the fitted rows are too small, by the degrees of freedom that the fit used.
    residual = (value - fit.predicted[:, 0]) * np.sqrt(rows / (rows - fit.terms - 1))
    wanted = (value - residual)[:, None] + residual[alike]
    rising = np.flatnonzero(known)[np.argsort(value[known])]
    # Sorting all that is wanted is several times quicker than a binary search for each.
    order = np.argsort(wanted, axis=None)
    ends = np.searchsorted(wanted.take(order), (value[rising][1:] + value[rising][:-1]) / 2)
    nearest = np.empty(wanted.size, int)
    nearest[order] = rising.repeat(np.diff(ends, prepend=0, append=wanted.size))
    return np.where(known[alike], nearest.reshape(alike.shape), alike)
