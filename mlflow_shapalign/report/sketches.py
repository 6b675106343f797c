"""The coordinates of the page's own charts. They are SVG, which is quick and stays sharp."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mlflow_shapalign.report.drawing.curves import Ruler, effect_ticks
from mlflow_shapalign.report.drawing.style import limits_around
from mlflow_shapalign.report.effect_panels import Panel, leading_features, panels_of
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.batch import Batch
from mlflow_shapalign.results.names import sign_of
from mlflow_shapalign.results.overview import Overview
from mlflow_shapalign.results.text import number

_FEATURES = 10
_OUTPUTS = 12
# A curve's box, in pixels: the plot, and under it the bars for the share of rows.
_WIDTH, _RIGHT, _TOP, _BOTTOM, _FLOOR, _TALLEST_BAR = 230, 214, 6, 86, 102, 11
_FONT, _DIGIT = 10, 6.2


def effects(analysis: Analysis) -> tuple[list[str], list[Panel]]:
    """The outputs that a reader can choose from, and the panels."""
    outputs = list(analysis.effects["output"].unique()[:_OUTPUTS])
    features = leading_features(analysis, _FEATURES)
    return outputs, [panel for name in features for panel in panels_of(analysis, name, outputs)]


def curve(panel: Panel) -> dict[str, Any]:
    """A numeric feature's points, line, band and ticks."""
    levels, ruler, ticks = panel.levels, Ruler.of([panel.levels]), effect_ticks(panel.extent, 4)
    left, limits = (
        6 + _DIGIT * max(len(number(tick)) for tick in ticks),
        limits_around(panel.extent),
    )

    def across(places: ArrayLike) -> list[float]:
        return _scaled(places, ruler.limits, (left, _RIGHT))

    def up(values: ArrayLike) -> list[float]:
        return _scaled(values, limits, (_BOTTOM, _TOP))

    points = _records(
        levels,
        x=across(ruler.places(levels)),
        y=up(levels["effect"]),
        y_low=up(levels["low"]),
        y_high=up(levels["high"]),
        below=up(panel.band[0]),
        above=up(panel.band[1]),
        bar=_scaled(levels["share"], (0, levels["share"].max()), (_FLOOR, _FLOOR - _TALLEST_BAR)),
    )
    bins, names = [p for p in points if p["kind"] == "bin"], ruler.ticks(_RIGHT - left, _FONT)
    return {
        "box": f"0 0 {_WIDTH} {_FLOOR + 16}",
        "left": left,
        "right": _RIGHT,
        "floor": _FLOOR,
        "points": points,
        "line": _path(bins, "y"),
        "band": f"{_path(bins, 'above')} {_path(bins[::-1], 'below')}",
        "x_ticks": list(zip(across(list(names)), names.values(), strict=True)),
        "y_ticks": list(zip(up(ticks), ticks, strict=True)),
    }


def levels(panel: Panel) -> list[dict[str, Any]]:
    """A row for each category."""
    limits, (below, above) = limits_around(panel.extent), panel.band
    spread = {"below": _percent(below, limits), "above": _percent(above, limits)}
    return intervals(panel.levels.assign(**spread), "effect", limits)


def pairs(analysis: Analysis) -> list[dict[str, Any]]:
    table = analysis.interactions
    return intervals(table, "strength", limits_around(table[["strength", "high"]]))


def segments(analysis: Analysis) -> list[tuple[str, list[dict[str, Any]]]]:
    """Each column's levels, on one scale. A loss is shown as a positive number."""
    table, score = analysis.segments, analysis.score
    overall, limits = 0.0, (0.0, 1.0)
    if score:
        low, high = (score.sign * table[end] for end in ("low", "high")[:: score.sign])
        table = table.assign(score=score.sign * table["score"], low=low, high=high)
        overall = score.sign * score.value
        drawn = np.append(table[["score", "low", "high"]].to_numpy(float), overall)
        limits = drawn[np.isfinite(drawn)].min(), drawn[np.isfinite(drawn)].max()
    return [
        (str(column), intervals(rows, "score", limits, overall))
        for column, rows in table.groupby("column", sort=False)
    ]


def moves(batch: Batch) -> list[dict[str, Any]]:
    """Each feature's part of the move, as a line from zero."""
    table = batch.leading_moves(_FEATURES).rename_axis("feature").reset_index(name="move")
    table = table.assign(low=table["move"].clip(upper=0), high=table["move"].clip(lower=0))
    return intervals(table, "move", limits_around(table["move"]))


def scores(overview: Overview) -> list[list[dict[str, Any]]]:
    """The models of each hold-out, on their own scale. A loss is shown as a positive number."""
    parts = []
    for _, rows in overview.table.reset_index().groupby("hold_out"):
        sign = sign_of(str(rows["metric"].iloc[0]))
        low, high = (sign * rows[end] for end in ("low", "high")[::sign])
        rows = rows.assign(score=sign * rows["score"], low=low, high=high)
        on_scale = rows[rows["trusted"] | (not rows["trusted"].any())]
        drawn = on_scale[["score", "low", "high"]].stack().dropna()
        limits = (drawn.min(), drawn.max()) if len(drawn) else (0.0, 1.0)
        parts.append(intervals(rows, "score", limits, rows["score"].iloc[0]))
    return parts


def ranks(overview: Overview, most: int) -> list[dict[str, Any]]:
    table = overview.ranks.head(most).reset_index()
    return intervals(table, "median", (1, max(2, table["high"].max())), 1)


def intervals(
    table: pd.DataFrame, value: str, limits: tuple[float, float], mark: float = 0
) -> list[dict[str, Any]]:
    """The table's rows, with the places of the value, its interval and a mark, in percent."""
    return _records(
        table,
        x=_percent(table[value], limits),
        x_low=_percent(table["low"].fillna(table[value]), limits),
        x_high=_percent(table["high"].fillna(table[value]), limits),
        mark=_percent([mark] * len(table), limits),
    )


def _records(table: pd.DataFrame, **further: Sequence[float]) -> list[dict[str, Any]]:
    columns = table.to_dict("list") | further
    return [
        dict(zip(map(str, columns), row, strict=True))
        for row in zip(*columns.values(), strict=True)
    ]


def _percent(values: ArrayLike, limits: tuple[float, float]) -> list[float]:
    return _scaled(values, limits, (3, 97))


def _scaled(values: ArrayLike, limits: Sequence[float], onto: Sequence[float]) -> list[float]:
    return list(np.interp(np.asarray(values, float), limits, onto).round(1).tolist())


def _path(points: list[dict[str, Any]], y: str) -> str:
    return " ".join(f"{point['x']},{point[y]}" for point in points)
