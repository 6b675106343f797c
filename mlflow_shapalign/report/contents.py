"""What the report of each kind of result holds: its sections, pictures and tables.

A new section is one entry here and one template. A new kind of result is one more `Contents`.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from mlflow_shapalign.errors import DataError
from mlflow_shapalign.report import plots
from mlflow_shapalign.report.drawing.png import to_small_png
from mlflow_shapalign.report.effect_panels import leading_features
from mlflow_shapalign.report.wording import has_groups, shifts_by_status
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.comparison import Comparison
from mlflow_shapalign.results.overview import Overview
from mlflow_shapalign.results.stored import Result


def _always(result: Result) -> bool:
    return True


class Picture(NamedTuple):
    """The file `<name>.png`, which a template finds as `pictures.<name>`."""

    name: str
    plot: Callable[[Any], Figure]
    when: Callable[[Any], object] = _always


class CsvFile(NamedTuple):
    """The file `<name>.csv`."""

    name: str
    rows: Callable[[Any], pd.DataFrame]
    when: Callable[[Any], object] = _always


class Section(NamedTuple):
    """The template `<kind>/<name>.html`, with the files that belong to it."""

    name: str
    pictures: Sequence[Picture] = ()
    tables: Sequence[CsvFile] = ()
    when: Callable[[Any], object] = _always  # whether the page shows it


class Contents(NamedTuple):
    kind: str  # the folder of its templates, and the result's name inside them
    page: str
    title: Callable[[Any], str]
    sections: Sequence[Section]

    def templates(self, result: Result) -> list[str]:
        return [f"{self.kind}/{part.name}.html" for part in self.sections if part.when(result)]

    def draw(self, result: Result, drawn: Mapping[str, bytes]) -> dict[str, bytes]:
        """The result's pictures as PNG, by name. Those in `drawn` are not drawn again."""
        return {
            picture.name: drawn.get(picture.name) or to_small_png(picture.plot(result))
            for section in self.sections
            for picture in section.pictures
            if picture.when(result)
        }

    def tables(self, result: Result) -> dict[str, pd.DataFrame]:
        return {
            table.name: table.rows(result)
            for section in self.sections
            for table in section.tables
            if table.when(result)
        }


def _has(table: str) -> Callable[[Any], object]:
    return lambda result: getattr(result, table) is not None and len(getattr(result, table))


def _stored(name: str) -> CsvFile:
    """A table of the result itself, written unless it is missing or empty."""
    return CsvFile(name, attrgetter(name), _has(name))


def _has_associations(analysis: Analysis) -> bool:
    return len(analysis.association) > 1


def _has_curves(comparison: Comparison) -> bool:
    return not comparison.effects.empty


def _has_shares(comparison: Comparison) -> bool:
    return not comparison.shifts.empty


_ANALYSIS = [
    Section("header"),
    Section("findings", when=attrgetter("other_findings")),
    Section(
        "effects",
        tables=[_stored("effects"), _stored("directions")],
        when=lambda analysis: leading_features(analysis, 1),
    ),
    Section("interactions", tables=[_stored("interactions")], when=_has("interactions")),
    Section(
        "segments",
        tables=[_stored("segments"), _stored("segment_importance")],
        when=_has("segments"),
    ),
    Section("droppable", when=lambda a: a.droppable or (a.drop_test and a.drop_test.withheld)),
    Section("settings", [Picture("overlap", plots.plot_overlap)], [_stored("overlap")]),
    Section("rankings", tables=[_stored("importance")]),
    Section("outputs", tables=[_stored("output_importance")], when=_has("output_importance")),
    Section(
        "groups", [Picture("groups", plots.plot_groups, has_groups)], [_stored("group_importance")]
    ),
    Section(
        "beeswarms",
        [
            Picture("beeswarm", plots.plot_beeswarm),
            Picture("group_beeswarm", partial(plots.plot_beeswarm, groups=True), has_groups),
        ],
        [_stored("shap_values")],
    ),
    Section(
        "correlation",
        [Picture("correlation", plots.plot_correlation, _has_associations)],
        [_stored("correlated_pairs")],
        _has_associations,
    ),
    Section("scope"),
]
ANALYSIS_FILES = {
    *(f"{picture.name}.png" for section in _ANALYSIS for picture in section.pictures),
    *(f"{table.name}.csv" for section in _ANALYSIS for table in section.tables),
}
_COMPARISON = [
    Section("header", tables=[CsvFile("movers", lambda c: c.movers.rename_axis("feature"))]),
    Section("batch", when=attrgetter("batch")),
    Section(
        "effects",
        [Picture("effects", plots.plot_effect_changes, _has_curves)],
        [_stored("effects")],
        _has_curves,
    ),
    Section("rules", when=lambda c: c.reasons[1:] or c.checked or c.outcome == "changed"),
    Section(
        "shares", [Picture("comparison", plots.plot_comparison, _has_shares)], when=_has_shares
    ),
    Section(
        "shifts",
        tables=[CsvFile("shifts", lambda c: shifts_by_status(c).rename_axis("feature"))],
        when=_has_shares,
    ),
]
_OVERVIEW = [
    Section("header"),
    Section("scores", tables=[_stored("table")]),
    Section("map", tables=[_stored("shares")]),
    Section("ranks", tables=[_stored("ranks")]),
]
_CONTENTS = {
    Overview: Contents("overview", "overview.html", lambda o: f"Models of {o.subject}", _OVERVIEW),
    Analysis: Contents(
        "analysis", "report.html", lambda a: f"SHAP report: {a.scope.model}", _ANALYSIS
    ),
    Comparison: Contents(
        "comparison",
        "comparison.html",
        lambda c: f"SHAP comparison: {c.candidate_name}",
        _COMPARISON,
    ),
}


def contents_of(result: object) -> Contents:
    for kind, contents in _CONTENTS.items():
        if isinstance(result, kind):
            return contents
    raise DataError(
        f"render takes an Analysis, a Comparison or an Overview, not a {type(result).__name__}. "
        "Pass the result of analyze, load_analysis, compare, monitor or overview."
    )
