"""The paper's tables."""

from typing import Any

import numpy as np
import pandas as pd

from mlflow_shapalign import Analysis

SETTINGS = ("tree_path_dependent", "interventional")
METHODS = ("permutation", *SETTINGS)
TOP = 10
_HIGH_CORRELATION = 0.5
_LARGE_ROLE = 100  # employees


def correlated_pairs(X: pd.DataFrame) -> pd.DataFrame:
    """Table 1: pairs of numeric columns whose Pearson correlation is at least 0.5 in size."""
    matrix = X.corr(numeric_only=True)
    a, b = np.triu_indices(len(matrix), k=1)
    pairs = pd.DataFrame(
        {"a": matrix.index[a], "b": matrix.index[b], "correlation": matrix.to_numpy()[a, b]}
    )
    high = pairs[pairs["correlation"].abs() >= _HIGH_CORRELATION]
    return high.sort_values("correlation", key=abs, ascending=False)


def role_correlations(raw: pd.DataFrame) -> pd.DataFrame:
    """Table 4: the larger job roles against the lowest satisfaction with the environment."""
    roles = pd.get_dummies(raw["JobRole"], dtype=int)
    large = roles.loc[:, roles.sum() > _LARGE_ROLE]
    correlation = large.corrwith(raw["EnvironmentSatisfaction"].eq(1).astype(int))
    ordered = correlation.sort_values(ascending=False)
    return ordered.rename_axis("role").reset_index(name="correlation")


def ensemble(predictor: Any) -> pd.DataFrame:
    """The bagged configurations that AutoGluon kept. It may give one all the weight."""
    best = predictor.model_best
    first_child = next(iter(predictor.model_info(best)["children_info"].values()))
    weights = first_child.get("model_weights", {best: 1.0})
    return pd.DataFrame(weights.items(), columns=["model", "weight"])


def top_features(analyses: dict[str, Analysis]) -> pd.DataFrame:
    """Table 2, with one PFI column per metric. The SHAP values do not depend on the metric."""
    scores = {f"pfi_{name}": found.importance["permutation"] for name, found in analyses.items()}
    scores |= {name: next(iter(analyses.values())).importance[name] for name in SETTINGS}
    # Sorted by name first, so that tied features are not listed in SHAP's order.
    tops = {name: score.sort_index().nlargest(TOP).index for name, score in scores.items()}
    return pd.DataFrame({"rank": range(1, TOP + 1)} | tops)


def correlated_features(analyses: dict[str, Analysis]) -> pd.DataFrame:
    """PFI against conditional PFI, for those of the top 20 by PFI that have partners."""
    parts = {}
    for case, analysis in analyses.items():
        table = analysis.importance.nlargest(2 * TOP, "permutation").filter(
            analysis.partners, axis=0
        )
        figures = [
            "permutation",
            "permutation_low",
            "conditional",
            "conditional_low",
            "conditional_high",
        ]
        closest = {name: partners[0] for name, partners in analysis.partners.items()}
        parts[case] = (
            table[figures]
            .assign(partner=table.index.map(closest))
            .sort_values("permutation", ascending=False)
        )
    return pd.concat(parts, names=["case", "feature"]).reset_index()


def conditional_agreement(analyses: dict[str, Analysis]) -> pd.DataFrame:
    """Does either SHAP setting gain if PFI, the benchmark, scores only rows that can occur?"""
    rows = []
    for case, analysis in analyses.items():
        table = analysis.importance
        depth = min(TOP, len(table) // 2)
        in_top = table[[*METHODS, "conditional"]].apply(chance_in_top, depth=depth)
        rows.append(
            {
                "case": case,
                "with_partners": len(analysis.partners),
                "conditional_above_zero": (table["conditional_low"] > 0).sum(),
                "top": depth,
            }
            | {f"shared_with_{name}": in_top[name] @ in_top["conditional"] for name in METHODS}
        )
    return pd.DataFrame(rows)


def agreement(analyses: dict[str, Analysis]) -> pd.DataFrame:
    """How far each SHAP setting agrees with PFI, and with the other setting."""
    rows = []
    for case, analysis in analyses.items():
        scores = analysis.importance[list(METHODS)]
        depth = min(TOP, len(scores) // 2)
        in_top, spearman = scores.apply(chance_in_top, depth=depth), scores.corr("spearman")
        rows += [
            {
                "case": case,
                "setting": setting,
                "pfi_above_zero": (analysis.importance["permutation_low"] > 0).sum(),
                "top": depth,
                "shared_with_pfi": in_top[setting] @ in_top["permutation"],
                "spearman_with_pfi": spearman.loc[setting, "permutation"],
                "spearman_of_settings": spearman.loc[SETTINGS],
                "verdict": analysis.recommendation.verdict,
            }
            for setting in SETTINGS
        ]
    return pd.DataFrame(rows)


def chance_in_top(score: pd.Series, depth: int) -> pd.Series:
    """1 inside the top and 0 outside. Features tied for the last places share them."""
    ahead = score.round(12).rank(ascending=False, method="min") - 1
    return ((depth - ahead) / ahead.map(ahead.value_counts())).clip(0, 1)


def sample_sizes(analyses: dict[str, Analysis]) -> pd.DataFrame:
    """Table 5, for both settings, with PFI's overlap with itself as the ceiling."""
    curves = {
        metric: found.overlap.assign(ceiling=found.agreement.ceiling)
        for metric, found in analyses.items()
    }
    return pd.concat(curves, names=["metric"]).reset_index("metric")
