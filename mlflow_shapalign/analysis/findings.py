"""What a reviewer should know, in plain words."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from mlflow_shapalign.analysis.checks import FAR_BELOW
from mlflow_shapalign.analysis.groups.association import STRONG
from mlflow_shapalign.analysis.groups.clustering import Dependence
from mlflow_shapalign.analysis.groups.feature_sample import FeatureSample
from mlflow_shapalign.analysis.groups.grouping import Grouping
from mlflow_shapalign.errors import listed
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.results.analysis import Agreement, Recommendation
from mlflow_shapalign.results.names import INTERVENTIONAL, PATH_DEPENDENT

_DOMINANT = 0.75  # of all importance
_RELIED_ON = 0.02
_MOST_DISPUTES = 3
_LARGEST_ID = 2.0**64  # a float beyond it is whole for lack of digits
_TREES_READ = 300
_ID_WORD = re.compile(
    r"(^|[\W_])(?i:id|uuid|key|index|number|no|nr)$|[a-z](Id|ID|Key|Index|Number|No)$"
)


def findings(
    problem: Problem,
    grouping: Grouping,
    advice: Recommendation,
    importance: pd.DataFrame,
    features: Agreement,
    groups: Agreement,
) -> list[str]:
    found = [
        *_about_reliance(importance, grouping.sample),
        *_about_constants(importance, grouping.sample),
    ]
    if not advice.doubt:
        found += _about_disputes(problem, grouping, importance, advice.perturbation, features.top_k)
        found += _about_agreement(importance, features, groups if grouping.has_groups else None)
    return found


def _about_reliance(importance: pd.DataFrame, sample: FeatureSample) -> Iterator[str]:
    shares = importance[INTERVENTIONAL] / (importance[INTERVENTIONAL].sum() or 1)
    if len(shares) > 2 and shares.max() >= _DOMINANT:
        yield (
            f"{shares.idxmax()!r} alone carries {shares.max():.0%} of the importance. "
            "Check that it is known at prediction time and does not leak the target."
        )
    for column in np.flatnonzero(shares[sample.names] >= _RELIED_ON):
        name = sample.names[column]
        if _looks_like_an_id(name, sample.values[:, column], sample.categorical[column]):
            yield (
                f"{name!r} looks like an ID, with another value in every row, yet carries "
                f"{shares[name]:.0%} of the importance. New rows will not share that pattern; "
                "consider training without it."
            )


def _looks_like_an_id(name: str, values: np.ndarray, categorical: bool) -> bool:
    values = values[~np.isnan(values)]
    if len(values) < 30 or len(np.unique(values)) < len(values) or (values % 1).any():
        return False
    if np.abs(values).max() > _LARGEST_ID:
        return False
    # Measured integers in so narrow a range would have repeated by now.
    expected_repeats = len(values) ** 2 / 2 / (np.ptp(values) + 1)
    return bool(categorical or expected_repeats > 7 or _ID_WORD.search(name))


def _about_disputes(
    problem: Problem, grouping: Grouping, importance: pd.DataFrame, perturbation: str, top_k: int
) -> Iterator[str]:
    """Features that a SHAP setting and PFI rank far apart, beyond both rank intervals."""
    settings = dict.fromkeys([perturbation, PATH_DEPENDENT, INTERVENTIONAL])
    by_pfi = importance["permutation_rank"]
    disputes = []
    for setting in settings:
        by_shap = importance[f"{setting}_rank"]
        apart = (importance[f"{setting}_rank_high"] < importance["permutation_rank_low"]) | (
            importance[f"{setting}_rank_low"] > importance["permutation_rank_high"]
        )
        best, gap = np.minimum(by_shap, by_pfi), (by_shap - by_pfi).abs()
        # A high rank counts only where the value behind it is above zero.
        real = (
            importance["permutation_low"].where(by_pfi < by_shap, importance[f"{setting}_low"]) > 0
        )
        far = apart & real & (best <= top_k) & (gap >= np.maximum(best, 3))
        disputes += [
            (name, setting) for name in (gap / best)[far].sort_values(ascending=False).index
        ]
    if not disputes:
        return
    first_setting, levels = dict(reversed(disputes)), _first_splits(problem)
    for name in list(dict(disputes))[:_MOST_DISPUTES]:
        setting = first_setting[name]
        yield (
            f"{name!r} ranks {importance.at[name, f'{setting}_rank']:.0f} by "
            f"{'interventional' if setting == 'interventional' else 'path-dependent'} SHAP but "
            f"{by_pfi[name]:.0f} by permutation importance. {_partners(name, grouping.dependence)}"
            f"{_how_early(name, levels)}"
        )


def _partners(name: str, dependence: Dependence) -> str:
    strength = pd.Series(
        dependence.pairwise[dependence.positions([name])].sum(axis=0), dependence.names
    )
    partners = strength[strength >= STRONG].drop(name, errors="ignore").nlargest(3)
    if partners.empty:
        return "It has no strongly correlated partner."
    return f"It is correlated with {', '.join(f'{n!r} ({s:.2f})' for n, s in partners.items())}."


def _first_splits(problem: Problem) -> pd.Series:
    """The level at which a tree first splits on each feature, as a mean over the trees that do."""
    names, firsts = np.array(problem.rows.names), []
    for member in filter(None, problem.compiled.compiled_trees):
        packed = member.packed.part(slice(0, _TREES_READ))
        splits = packed.splits[: packed.bounds[-1]]
        feature = member.trees.source[packed.columns][splits["column"]]
        tree = np.repeat(np.arange(len(packed.first_output)), np.diff(packed.bounds))
        firsts.append(pd.Series(splits["depth"] + 1.0).groupby([feature, tree]).min())
    if not firsts:
        return pd.Series(dtype=float)
    return pd.concat(firsts).groupby(level=0).mean().rename(lambda feature: names[feature])


def _how_early(name: str, levels: pd.Series) -> str:
    if name not in levels:
        return ""
    own, usual = levels[name], levels.median()
    when = "early" if own < usual - 0.5 else "late" if own > usual + 0.5 else "at a usual depth"
    return (
        f" The trees split on it {when}: first at level {own:.1f} on average, "
        f"against {usual:.1f} for the median feature."
    )


def _about_agreement(
    importance: pd.DataFrame, features: Agreement, groups: Agreement | None
) -> Iterator[str]:
    def best(found: Agreement) -> float:
        return max(found.interventional or 0, found.tree_path_dependent or 0)

    # Swapped neighbours cost much agreement in a short list, so the top sets must differ too.
    leading = (importance.filter(regex="_rank$") <= features.top_k).T
    same_top = leading.eq(leading.loc["permutation_rank"]).all(axis=1).sum() > 1
    if not same_top and best(features) < (features.permutation or 0) - FAR_BELOW:
        advice = f" Look at the groups, where agreement is {best(groups):.0%}." if groups else ""
        yield (
            f"SHAP agrees with permutation importance by at most {best(features):.0%}, against "
            f"{features.permutation:.0%} for permutation importance with itself. That benchmark "
            f"is not the truth: it also scores shuffled rows that cannot occur.{advice}"
        )


def _about_constants(importance: pd.DataFrame, sample: FeatureSample) -> Iterator[str]:
    used = importance.loc[sample.constant, [PATH_DEPENDENT, INTERVENTIONAL]].gt(0).any(axis=1)
    if used.any():
        yield (
            f"The model splits on {listed(used.index[used], 4)}, but the hold-out rows sampled "
            "have one value there, so shuffling cannot show any effect."
        )
