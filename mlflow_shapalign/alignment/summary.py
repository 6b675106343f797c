"""Results as short plain text."""

from __future__ import annotations

from textwrap import fill
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from mlflow_shapalign.alignment.results import Analysis, Comparison

_SHOWN = 8
_STOPPED = {
    "all_rows": "all rows used",
    "stable": "stopped once stable",
    "max_rows": "stopped at the most rows asked for",
    "time_limit": "cut short by the time limit",
}


def summarize_analysis(analysis: Analysis) -> str:
    advice, scope, agreement = analysis.recommendation, analysis.scope, analysis.agreement
    if advice.sample_size:
        rows = f"on {advice.sample_size:,} rows"
    elif advice.rows_needed:
        rows = f"on about {advice.rows_needed:,} rows, more than were explained"
    else:
        rows = "on all the rows you have (no size gave a stable top set)"
    lines = [f"Use {advice.perturbation} SHAP {rows}. Verdict: {advice.verdict}.", advice.reason]
    shares = {
        "interventional": agreement.interventional,
        "path-dependent": agreement.tree_path_dependent,
        "PFI with itself": agreement.permutation,
    }
    if known := [f"{name} {share:.0%}" for name, share in shares.items() if share is not None]:
        lines.append(f"Agreement with PFI over the top {agreement.top_k}: {', '.join(known)}.")
    lines.append(
        f"{scope.model}: {'exact' if scope.exact else 'estimated'} values, scale: {scope.scale}; "
        f"{scope.rows_explained:,} of {scope.rows_available:,} rows ({_STOPPED[scope.stopped]}); "
        f"{scope.background_rows:,} {scope.background_source} background rows."
    )
    leading = analysis.importance[["permutation", "tree_path_dependent", "interventional"]]
    table = leading.head(_SHOWN).dropna(axis=1, how="all").rename_axis(None)
    findings = [fill(f"- {text}", 100, subsequent_indent="  ") for text in analysis.findings]
    paragraphs = [
        "\n".join(fill(line, 100) for line in lines),
        table.to_string(float_format="{:.4g}".format),
        "\n".join(findings),
    ]
    return "\n\n".join(filter(None, paragraphs))


def summarize_comparison(comparison: Comparison) -> str:
    verb = "relies on other things than" if comparison.changed else "shows no change from"
    rows = "the same rows" if comparison.same_rows else "different rows"
    correlation = comparison.rank_correlation
    lines = [
        f"{comparison.candidate_name} {verb} {comparison.baseline_name}, beyond noise.",
        f"From {comparison.basis} analyses of {rows}.",
        f"Top-{comparison.top_k} overlap {comparison.top_k_overlap:.0%}, NDCG {comparison.ndcg:.3f}"
        + ("." if correlation is None else f", rank correlation {correlation:.2f}."),
    ]
    if comparison.recommendation_changed:
        lines.append(
            f"The recommended setting went from {comparison.baseline_perturbation} "
            f"to {comparison.candidate_perturbation}."
        )
    for title, names in (("Added", comparison.added), ("Removed", comparison.removed)):
        if names:
            lines.append(fill(f"{title} features: {', '.join(names)}", 100))
    lines += _shares("Movers (share of importance)", comparison.movers)
    lines += _shares("Moved only inside a group (no alarm)", comparison.moved_within_groups)
    return "\n".join(lines)


def _shares(title: str, table: pd.DataFrame) -> list[str]:
    if table.empty:
        return []
    return ["", f"{title}:", table.rename_axis(None).to_string(float_format="{:.1%}".format)]
