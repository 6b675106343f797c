"""The rows of the page's tables, as plain data for the templates."""

from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup

from mlflow_shapalign.report import wording
from mlflow_shapalign.report.drawing.labels import with_labels, words_of
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.names import METHOD_LABELS, PERMUTATION, STOP_LABELS
from mlflow_shapalign.results.text import number

_LONGEST_NAME = 300
_LONGEST_SENTENCE = 1500
_LONGEST_WORD = 20


class Ranked(NamedTuple):
    """A method's cell in a ranking table. The bar and its interval are in percent of its width."""

    method: str
    value: float
    low: float
    high: float
    rank: str
    ranks: str
    bar: int
    bar_low: int
    bar_high: int


def clipped(text: str, most: int = 120) -> str:
    """The text, without its middle if it is very long."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def name(text: str) -> Markup:
    return _breakable(clipped(text, _LONGEST_NAME))


def prose(text: str, labels: Mapping[str, str]) -> Markup:
    """A stored sentence, with short labels for long names."""
    words = clipped(with_labels(text, labels), _LONGEST_SENTENCE).split()
    return Markup(" ").join(_breakable(w) if len(w) > 2 * _LONGEST_WORD else w for w in words)


def _breakable(text: str) -> Markup:
    """Text that may break between the words of a name, and inside only a very long word."""
    pieces = [
        word[start : start + _LONGEST_WORD]
        for word in words_of(text)
        for start in range(0, len(word), _LONGEST_WORD)
    ]
    breaks = [Markup("" if piece[-1].isspace() else "<wbr>") for piece in pieces[:-1]]
    return Markup().join(chain.from_iterable(zip_longest(pieces, breaks, fillvalue="")))


def is_crowded(names: pd.Index) -> bool:
    """Whether a narrow page has no room for these names beside their ranks."""
    return len(names) > 99 or any(len(name) > 30 for name in names[:15])


def ranked_rows(table: pd.DataFrame, methods: Sequence[str]) -> list[dict[str, Any]]:
    """Each row's own columns, its `name`, and its `cells` for these methods."""
    cells = zip(*(_ranked_cells(table, method) for method in methods), strict=True)
    rows = zip(table.index, table.to_dict("records"), cells, strict=True)
    return [row | {"name": name, "cells": own} for name, row, own in rows]


def _ranked_cells(table: pd.DataFrame, method: str) -> list[Ranked]:
    values = table[[method, f"{method}_low", f"{method}_high"]].to_numpy(float)
    ranks = table[[f"{method}_rank{part}" for part in ("", "_low", "_high")]].to_numpy(float)
    return [
        Ranked(method, value, low, high, f"{rank:.0f}", _span(first, last), *bar)
        for (value, low, high), (rank, first, last), bar in zip(
            values.tolist(), ranks.tolist(), _percent_of_peak(values).tolist(), strict=True
        )
    ]


def _span(first: float, last: float) -> str:
    return f"({first:.0f}\N{EN DASH}{last:.0f})" if round(first, 0) < round(last, 0) else ""


def _percent_of_peak(values: np.ndarray) -> np.ndarray:
    values = np.nan_to_num(values, posinf=0).clip(min=0)
    peak = values.max(initial=0)
    return np.rint(100 * values / np.where(peak > 0, peak, 1)).astype(int)


def by_output(analysis: Analysis) -> list[tuple[str, list[tuple[str, float, int]]]]:
    """Each output's three leading features, with their importance and its percent of the first."""
    setting, rows = analysis.recommendation.perturbation, []
    for output, table in analysis.output_importance.groupby("output", sort=False):
        first = table[table[setting] > 0].nlargest(3, setting)
        bars = _percent_of_peak(first[setting].to_numpy(float))
        rows.append((str(output), list(zip(first["feature"], first[setting], bars, strict=True))))
    return rows


def facts(analysis: Analysis) -> dict[str, str]:
    """What exactly was computed, by heading. What does not apply is left out."""
    scope, agreement = analysis.scope, analysis.agreement
    settings = dict(scope.settings)
    if groups := settings.get("groups"):
        settings["groups"] = f"{len(groups):,} given"
    scored = PERMUTATION in wording.methods_run(analysis)
    agreements = [
        f"{METHOD_LABELS[method]} {share:.0%}"
        for method in wording.methods_run(analysis)
        if (share := getattr(agreement, method)) is not None
    ]
    low, high = agreement.difference_low, agreement.difference_high
    lines = {
        "Model": f"{scope.model} ({scope.task})",
        "Explained output": f"{', '.join(scope.outputs)}; scale: {scope.scale}",
        "SHAP values": f"{scope.accuracy.capitalize()}. With the base value, they add "
        f"up to the model's output to within {number(scope.output_gap)}.",
        "Rows explained": f"{scope.rows_explained:,} of {scope.rows_available:,}; "
        + STOP_LABELS[scope.stopped],
        "Intervals": "For this fitted model; they resample "
        + (f"{scope.clusters:,} clusters of rows" if scope.clusters else "rows"),
        "Pairs": f"From {scope.rows_paired:,} rows" if scope.rows_paired else "Not computed",
        "Fixed features": ", ".join(settings.pop("fixed", None) or ()),
        "Background": f"{scope.background_rows:,} {scope.background_source} rows",
        "PFI": f"{scope.metric}, on {wording.counted(scope.rows_scored, 'labelled row')}" * scored,
        "Conditional PFI": f"On {scope.rows_matched:,} rows, for the "
        f"{wording.counted(len(analysis.partners), 'feature')} with correlated partners; "
        "importance.csv has it" * bool(scope.rows_matched),
        "Agreement with PFI": agreements
        and f"{', '.join(agreements)} (mean overlap over depths 1 to {agreement.top_k})",
        "Verdict": analysis.recommendation.verdict
        + (
            f"; interventional minus path-dependent agreement is {wording.points(low)} to "
            f"{wording.points(high)} points (90% interval)"
            if low is not None and high is not None
            else ""
        ),
        "Notes": " ".join(scope.notes),
        "Seconds": ", ".join(f"{name} {seconds:.2f}" for name, seconds in scope.seconds.items()),
        "Settings": ", ".join(
            f"{name}={value}" for name, value in settings.items() if value not in (None, [], ())
        ),
    }
    return {heading: text for heading, text in lines.items() if text}
