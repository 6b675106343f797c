"""For each row, the rows that are most like it in a player's partners.

Rows are alike if a regression on the partners predicts about the same value for them. Unlike a
distance over all partners, that stays close with many partners and few rows. A number is then moved
by the small difference between the two predictions, to the nearest value that occurs. In the field
of imputation, this is predictive mean matching with local residual draws.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.importance.conditional.design import Design
from mlflow_shapalign.importance.conditional.partners import links
from mlflow_shapalign.importance.permutation.shuffles import Donors
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.prepare import Problem

_LEAST_EXPLAINED = 0.05  # the share of a column's variance, below which matching changes little
_DETERMINED = 1e-6  # a share of variance that only rounding leaves
_MOST_PARTNER_COLUMNS = 100
_ROWS_PER_PARTNER_COLUMN = 5
_MOST_DIMENSIONS = 4  # of the predictions, in which neighbours are looked up
_NEIGHBOURS = 10  # more repeats than this reuse them, as further rows are less alike
_FEWEST_CANDIDATES = 200
_TIE_BREAKER = 1e-7


class _Fit(NamedTuple):
    """Some columns of the design, and what their partners predict: both (rows, columns)."""

    actual: Floats
    predicted: Floats
    terms: int

    @property
    def unexplained(self) -> Floats:
        return np.square(self.actual - self.predicted).mean(axis=0)


@dataclass(frozen=True)
class Matching:
    """The donors of some players, among one window of rows."""

    partners: dict[int, list[str]]  # of each player that has any, the closest first
    _draws: dict[int, "_Draw"]

    @classmethod
    def of(cls, problem: Problem, rows: Indices, players: Players, features: Indices) -> Self:
        """Look for each player's partners among these `features`, on these `rows` of X."""
        design = Design.of(problem.rows.take(rows), features)
        clusters, settings = problem.clusters, problem.settings
        cluster = pd.factorize(rows if clusters is None else clusters.of_row[rows])[0]
        strength, player_of = links(design, cluster), players.of_feature[design.feature]
        search = _Search(cluster, settings.n_repeats, settings.random_state)
        partners, draws = {}, {}
        for player in np.unique(player_of[player_of < len(players)]).tolist():
            own = np.flatnonzero(player_of == player)
            others = _partner_columns(design, strength, own)
            if not len(others):
                continue
            is_one_number = own[0] in design.numbers and np.ptp(design.feature[own]) == 0
            number = design.numbers[own[0]] if is_one_number else None
            fit = _best_fit(design, own, others, number)
            if fit.unexplained.min() < 1 - _LEAST_EXPLAINED:
                partners[player] = [
                    problem.rows.names[f] for f in pd.unique(design.feature[others])
                ]
                draws[player] = _Draw(fit, search, number)
        return cls(partners, draws)

    def donors(self, players: Indices, own: Indices, plain: Indices) -> Donors:
        """For the rows `own`. A player without partners here keeps the `plain` donors."""
        alike, giving = np.empty((2, len(players), *plain.shape), int)
        for place, player in enumerate(players.tolist()):
            draw = self._draws.get(player)
            alike[place], giving[place] = draw(own) if draw else (plain, plain)
        return Donors(alike.transpose(1, 2, 0), giving.transpose(1, 2, 0))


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


class _Search:
    """Finds each row's nearest rows in other clusters.

    A customer's own rows would always be the nearest, and would make whatever stays the same for a
    customer look useless. Each cluster offers only a few candidates, so they are easy to skip.
    """

    def __init__(self, cluster: Indices, repeats: int, random_state: int) -> None:
        self._cluster, sizes = cluster, np.bincount(cluster)
        each = min(-(-_FEWEST_CANDIDATES // len(sizes)), sizes.max())
        self._candidates = np.flatnonzero(pd.Series(cluster).groupby(cluster).cumcount() < each)
        self._wanted = min(repeats, _NEIGHBOURS, len(self._candidates) - 1)
        self._looked_at = min(self._wanted + each, len(self._candidates))
        self._repeats = np.arange(repeats) % self._wanted
        # Without it, all rows with the same prediction would share the same few neighbours.
        self._jitter = _TIE_BREAKER * np.random.default_rng(random_state).random((len(cluster), 1))

    def neighbours(self, predicted: Floats, own: Indices) -> Indices:
        """(own, repeats), by the distance between the rows' predictions."""
        places, count = predicted + self._jitter, self._looked_at
        candidates = places[self._candidates]
        if places.shape[1] > 1:
            near = KDTree(candidates).query(places[own], count)[1]
        else:  # many times quicker
            order = np.argsort(candidates[:, 0])
            middle = np.searchsorted(candidates[order, 0], places[own, 0])
            near = order[(middle - count // 2).clip(0, len(order) - count)[:, None] + range(count)]
        near = self._candidates[near]
        others_first = np.argsort(self._cluster[near] == self._cluster[own, None], kind="stable")
        return np.take_along_axis(near, others_first[:, self._repeats], axis=1)


class _Draw:
    """One player's donors: the rows that are alike, and the rows that hold the values to take."""

    def __init__(self, fit: _Fit, search: _Search, number: Floats | None) -> None:
        self._fit, self._search, self._number = fit, search, number
        self._places = fit.predicted
        if fit.predicted.shape[1] > _MOST_DIMENSIONS:
            axes = np.linalg.eigh(fit.predicted.T @ fit.predicted)[1]
            self._places = fit.predicted @ axes[:, -_MOST_DIMENSIONS:]

    def __call__(self, own: Indices) -> tuple[Indices, Indices]:
        alike = self._search.neighbours(self._places, own)
        if self._fit.unexplained.max() < _DETERMINED:  # no other value is possible
            return alike, np.broadcast_to(own[:, None], alike.shape)
        if self._number is None:
            return alike, alike
        return alike, self._with_residual_of(alike, own, ~np.isnan(self._number))

    def _with_residual_of(self, alike: Indices, own: Indices, known: np.ndarray) -> Indices:
        """The rows whose value is nearest to each own prediction plus its neighbour's residual."""
        value, predicted = self._fit.actual[:, 0], self._fit.predicted[:, 0]
        # Residuals on the fitted rows are too small, by the degrees of freedom that the fit used.
        stretch = np.sqrt(len(value) / (len(value) - self._fit.terms - 1))
        residual = stretch * (value - predicted)
        wanted = (value - residual)[own, None] + residual[alike]
        rising = np.flatnonzero(known)[np.argsort(value[known])]
        midpoints = (value[rising][1:] + value[rising][:-1]) / 2
        return np.where(known[alike], rising[np.searchsorted(midpoints, wanted)], alike)
