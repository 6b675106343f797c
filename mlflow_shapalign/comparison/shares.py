"""Each feature's share of importance in two analyses, and which shares moved."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.stats import spearmanr, t
from sklearn.metrics import ndcg_score

from mlflow_shapalign.analysis.ranking.overlap import Ranking, choose_top_k, overlap
from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.results.analysis import Analysis

# Resampling rows cannot see the noise of training itself, so a shift must also be large. Size is
# the change in the root of the share, on which that noise is about even: 0.15 is 0 to 2.3%,
# 5% to 14%, or 40% to 61%.
_LARGE = 0.15
_NEAR_COPY = 0.95  # the association from which two features count as copies
_FALSE_ALARM = 0.05  # over all features together


@dataclass(frozen=True)
class Shares:
    """The tables of `Comparison` with these names. The largest shift comes first."""

    shifts: pd.DataFrame
    movers: pd.DataFrame
    moved_within_groups: pd.DataFrame
    group: pd.Series  # a number for each feature, equal for those that may trade credit


def compare_shares(
    baseline: Analysis, candidate: Analysis, features: pd.Index, not_excused: Collection[str]
) -> Shares:
    """Shares among `features`. Those in `not_excused` count even if their group holds still."""
    before, after = _shares(baseline, features), _shares(candidate, features)
    rows = min(baseline.scope.rows_explained, candidate.scope.rows_explained)
    shifts = _shifts(before, after, rows).set_axis(features)

    def of_groups(group: Indices) -> pd.DataFrame:
        summing = sparse.csr_array((np.ones(len(group)), (np.arange(len(group)), group)))
        return _shifts(before @ summing, after @ summing, rows).iloc[group].set_axis(features)

    copies, group, group_name = _partners(baseline, candidate, features)
    group_shifts = of_groups(group)
    moved, group_moved = _moved(shifts), _moved(group_shifts)
    # A group can move while none of its members does alone. Then the top member is named.
    along = (shifts["shift"] * np.sign(group_shifts["shift"])).groupby(group).rank(ascending=False)
    speaks = (along == 1) & ~moved.groupby(group).transform("any")
    # A leak drains its correlated partners too. Only near copies may trade credit without bound.
    copy_shifts = of_groups(copies)
    jumped = moved & _moved(copy_shifts, 2 * _LARGE)
    # A model trained while an input was constant ignores it, whatever rows it is analysed on.
    dropped = (
        moved
        & (shifts["candidate"] == 0)
        & _moved(copy_shifts, _LARGE / 2)
        & (copy_shifts["shift"] < 0)
    )
    # With the training rows as background, a feature keeps its SHAP values when it goes constant.
    dead = set(candidate.scope.constant_features) - set(baseline.scope.constant_features)
    died = features.isin(dead) & (np.sqrt(shifts["baseline"]) >= _LARGE)
    unexcused = moved & features.isin(not_excused)
    movers = (group_moved & (moved | speaks)) | jumped | dropped | died | unexcused
    size = _size(shifts).where(~died, np.sqrt(shifts["baseline"]))
    by_size = size.sort_values(ascending=False, kind="stable").index

    return Shares(
        shifts.loc[by_size],
        shifts.loc[by_size[movers[by_size]]],
        shifts.assign(group=group_name).loc[by_size[(moved & ~movers)[by_size]]],
        pd.Series(group, features),
    )


def ranking_agreement(shifts: pd.DataFrame, top_k: int) -> dict[str, Any]:
    """The fields of `Comparison` that say how alike the two rankings are."""
    before, after = shifts[["baseline", "candidate"]].to_numpy().T
    top_k = choose_top_k(len(shifts), top_k)
    varied = np.ptp(before) > 0 and np.ptp(after) > 0
    return {
        "top_k": top_k,
        "top_k_overlap": float(overlap(Ranking.of(before), Ranking.of(after), top_k)),
        "ndcg": ndcg_score([before], [after]) if len(shifts) > 1 else 1.0,
        "rank_correlation": spearmanr(before, after).statistic if varied else None,
    }


def _shares(analysis: Analysis, features: pd.Index) -> Floats:
    """(1 + replicates, features): the shares as measured, then under each resample."""
    measured = analysis.importance["interventional"].reindex(features, fill_value=0).to_numpy()
    rows = np.tile(measured, (1 + len(analysis.replicates), 1))
    place = features.get_indexer(analysis.replicates.columns)
    rows[1:, place[place >= 0]] = analysis.replicates.to_numpy()[:, place >= 0]
    total = rows.sum(axis=1, keepdims=True)
    return rows / np.where(total > 0, total, 1)


def _shifts(before: Floats, after: Floats, rows: int) -> pd.DataFrame:
    # Replicates of the same rows share their draws, so the noise they have in common cancels here.
    shift = after - before
    margin = np.ones(shift.shape[1])  # one row says nothing about noise
    if rows > 1:  # Student's correction, for an analysis that its time limit cut to a few rows
        errors = t.isf(_FALSE_ALARM / 2 / shift.shape[1], rows - 1) * np.sqrt(rows / (rows - 1))
        margin = np.minimum(errors * shift[1:].std(axis=0), 1)
    columns = {"baseline": before[0], "candidate": after[0], "shift": shift[0]}
    return pd.DataFrame(columns | {"low": shift[0] - margin, "high": shift[0] + margin})


def _size(shifts: pd.DataFrame) -> pd.Series:
    return (np.sqrt(shifts["candidate"]) - np.sqrt(shifts["baseline"])).abs()


def _moved(shifts: pd.DataFrame, large: float = _LARGE) -> pd.Series:
    return ((shifts["low"] > 0) | (shifts["high"] < 0)) & (_size(shifts) >= large)


def _partners(
    baseline: Analysis, candidate: Analysis, features: pd.Index
) -> tuple[Indices, Indices, list[str]]:
    """Each feature's set of near copies, its group, and that group's name.

    Groups are the baseline's, since a new leak correlates with whatever predicts the target. A
    feature that is constant on one side has lost its information, not lent it to a partner.
    """
    constant = [*baseline.scope.constant_features, *candidate.scope.constant_features]
    varies = ~features.isin(constant)
    copy_pairs = [
        features.get_indexer(table.index)[np.array(np.nonzero(table.to_numpy(float) >= _NEAR_COPY))]
        for table in (baseline.association, candidate.association)
    ]
    names = baseline.importance["group"].combine_first(candidate.importance["group"])[features]
    members = np.flatnonzero(varies & features.isin(baseline.importance.index))
    leaders = pd.Series(members).groupby(names.to_numpy()[members]).transform("first")

    def components(pairs: list[Indices]) -> Indices:
        first, second = np.hstack(pairs)
        kept = varies[first] & varies[second] & (first >= 0) & (second >= 0)
        links = sparse.coo_array((kept[kept], (first[kept], second[kept])), (len(features),) * 2)
        return connected_components(links, directed=False)[1]

    return (
        components(copy_pairs),
        components([*copy_pairs, np.array([leaders, members])]),
        names.tolist(),
    )
