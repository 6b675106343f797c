"""`compare`: whether a candidate relies on other features than a baseline, beyond noise."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.stats import spearmanr, t
from sklearn.metrics import ndcg_score

from mlflow_shapalign.analysis.ranking.overlap import Ranking, choose_top_k, overlap
from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.errors import DataError, listed
from mlflow_shapalign.results.analysis import Analysis, Scope
from mlflow_shapalign.results.comparison import Comparison

# Resampling rows cannot see the noise of training itself, so a shift must also be large. Size is
# the change in the root of the share, on which that noise is about even: 0.15 is 0 to 2.3%,
# 5% to 14%, or 40% to 61%.
_LARGE = 0.15
_NEAR_COPY = 0.95
_FALSE_ALARM = 0.05  # over all features together


def compare(baseline: Analysis, candidate: Analysis) -> Comparison:
    """Compare the shares of interventional importance in two analyses.

    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from mlflow_shapalign import analyze
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> def trained_on(X):
    ...     model = RandomForestRegressor(30, random_state=0).fit(X[:300], y[:300])
    ...     return analyze(model, X[300:], y[300:])
    >>> compare(trained_on(X), trained_on(X.assign(bmi=0.0))).movers.index[0]
    'bmi'
    """
    _check_comparable(baseline, candidate)
    old, new = baseline.importance.index, candidate.importance.index
    features = old.union(new, sort=False).rename("feature")
    before, after = _shares(baseline, features), _shares(candidate, features)
    rows = min(baseline.scope.rows_explained, candidate.scope.rows_explained)
    shifts = _shifts(before, after, rows).set_axis(features)

    def of_groups(group: Indices) -> pd.DataFrame:
        summing = sparse.csr_array((np.ones(len(group)), (np.arange(len(group)), group)))
        return _shifts(before @ summing, after @ summing, rows).iloc[group].set_axis(features)

    copies, group, group_name = _partners(baseline, candidate, features)
    group_shifts = of_groups(group)
    moved, group_moved = _moved(shifts), _moved(group_shifts)
    # A group can move while none of its members does alone. The one that moved most speaks for it.
    along = (shifts["shift"] * np.sign(group_shifts["shift"])).groupby(group).rank(ascending=False)
    speaks = (along == 1) & ~moved.groupby(group).transform("any")
    # A leak drains its correlated partners too. Only near copies may trade credit without bound.
    copy_shifts = of_groups(copies)
    jumped = moved & _moved(copy_shifts, 2 * _LARGE)
    # A model trained while an input was dead ignores it, whatever rows it is analysed on.
    dropped = (
        moved
        & (shifts["candidate"] == 0)
        & _moved(copy_shifts, _LARGE / 2)
        & (copy_shifts["shift"] < 0)
    )
    # With the training rows as background, a feature keeps its SHAP values when its input dies.
    dead = set(candidate.scope.constant_features) - set(baseline.scope.constant_features)
    died = features.isin(dead) & (np.sqrt(shifts["baseline"]) >= _LARGE)
    movers = (group_moved & (moved | speaks)) | jumped | dropped | died
    size = _size(shifts).where(~died, np.sqrt(shifts["baseline"]))
    by_size = size.sort_values(ascending=False, kind="stable").index

    top_k = choose_top_k(len(features), baseline.agreement.top_k)
    varied = np.ptp(before[0]) > 0 and np.ptp(after[0]) > 0
    settings = baseline.recommendation.perturbation, candidate.recommendation.perturbation
    return Comparison(
        changed=bool(movers.any()),
        movers=shifts.loc[by_size[movers[by_size]]],
        moved_within_groups=shifts.assign(group=group_name).loc[
            by_size[(moved & ~movers)[by_size]]
        ],
        shifts=shifts.loc[by_size],
        added=new.difference(old, sort=False).tolist(),
        removed=old.difference(new, sort=False).tolist(),
        top_k=top_k,
        top_k_overlap=float(overlap(Ranking.of(before[0]), Ranking.of(after[0]), top_k)),
        ndcg=ndcg_score(before[:1], after[:1]) if len(features) > 1 else 1.0,
        rank_correlation=spearmanr(before[0], after[0]).statistic if varied else None,
        baseline_perturbation=settings[0],
        candidate_perturbation=settings[1],
        recommendation_changed=settings[0] != settings[1],
        same_rows=_same_rows(baseline.scope, candidate.scope),
    )


def _check_comparable(baseline: Analysis, candidate: Analysis) -> None:
    for analysis in (baseline, candidate):
        if not isinstance(analysis, Analysis):
            raise DataError(
                f"compare takes two analyses, not a {type(analysis).__name__}. "
                "Use analyze for a model, or compare_versions for two URIs."
            )
    old, new = baseline.scope, candidate.scope
    if old.task != new.task:
        difference = f"a {old.task} task and a {new.task} task"
    elif old.target and new.target and old.target.casefold() != new.target.casefold():
        difference = f"the targets {old.target!r} and {new.target!r}"
    elif len(old.outputs) != len(new.outputs):
        difference = f"{len(old.outputs)} and {len(new.outputs)} outputs"
    elif (names := _class_names(old)) and (others := _class_names(new)) and names != others:
        difference = f"the classes {listed(names)} and the classes {listed(others)}"
    elif baseline.importance.index.intersection(candidate.importance.index).empty:
        difference = "no feature name in common"
    else:
        return
    raise DataError(
        f"These analyses cannot be compared: they have {difference}. "
        "Compare models that predict the same thing from features of the same names."
    )


def _class_names(scope: Scope) -> list[str]:
    """Classes that are words. Numbers and truth values may be any library's coding of them."""
    labels = sorted(label.casefold() for target in scope.classes for label in target)
    return [x for x in labels if x not in ("true", "false") and any(map(str.isalpha, x))]


def _shares(analysis: Analysis, features: pd.Index) -> Floats:
    """(1 + replicates, features): the shares as measured, then under each resample."""
    measured = analysis.importance["interventional"].reindex(features, fill_value=0).to_numpy()
    rows = np.tile(measured, (1 + len(analysis.replicates), 1))
    rows[1:, features.get_indexer(analysis.replicates.columns)] = analysis.replicates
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
        kept = varies[first] & varies[second]
        links = sparse.coo_array((kept[kept], (first[kept], second[kept])), (len(features),) * 2)
        return connected_components(links, directed=False)[1]

    return (
        components(copy_pairs),
        components([*copy_pairs, np.array([leaders, members])]),
        names.tolist(),
    )


def _same_rows(old: Scope, new: Scope) -> bool:
    """Most of the columns in common are equal. One may have changed upstream."""
    shared = old.column_digests.keys() & new.column_digests.keys()
    equal = sum(old.column_digests[name] == new.column_digests[name] for name in shared)
    return old.rows_available == new.rows_available and equal > len(shared) / 2
