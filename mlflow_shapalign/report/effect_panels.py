"""The effects to show, a panel for each feature and output. The page and the plot both use them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from mlflow_shapalign.report import wording
from mlflow_shapalign.results.analysis import Analysis

_MOST_CATEGORIES = 8


class Panel(NamedTuple):
    feature: str
    output: str
    levels: pd.DataFrame  # rows of `Analysis.effects`, with their `share` of the rows
    is_curve: bool
    is_main: bool  # of all outputs, the feature moves this one most
    caption: str

    @property
    def band(self) -> tuple[np.ndarray, np.ndarray]:
        """One standard deviation of the rows' SHAP values, either side of the effect."""
        effect, spread = self.levels["effect"].to_numpy(), self.levels["spread"].to_numpy()
        return effect - spread, effect + spread

    @property
    def extent(self) -> np.ndarray:
        return np.concatenate([*self.band, self.levels["low"], self.levels["high"]])


def leading_features(analysis: Analysis, top: int) -> list[str]:
    """Those that the model uses and that have an effect."""
    effects = analysis.effects
    return list(effects["feature"][effects["effect"].abs() > 0].unique()[:top])


def panels_of(analysis: Analysis, feature: str, outputs: list[str]) -> list[Panel]:
    """The panel of the output that the feature moves most, then those of these other outputs."""
    effects, directions = analysis.effects, analysis.directions
    table = effects[(effects["feature"] == feature) & effects["effect"].notna()]
    own = directions[directions["feature"] == feature]
    words = dict(zip(own["output"], own["brief"], strict=True))
    main = next(iter(words), None) or table["output"][table["effect"].abs().idxmax()]
    return [
        _panel(analysis, table[table["output"] == output], words.get(output, ""), output == main)
        for output in dict.fromkeys([main, *outputs])
    ]


def _panel(analysis: Analysis, levels: pd.DataFrame, words: str, is_main: bool) -> Panel:
    feature, output = levels["feature"].iloc[0], levels["output"].iloc[0]
    levels = levels.assign(share=levels["rows"] / levels["rows"].sum())
    is_curve, notes = bool((levels["kind"] == "bin").sum() > 2), [words]
    if not is_curve:
        if len(levels) > _MOST_CATEGORIES:
            notes.append(f"the {_MOST_CATEGORIES} of {len(levels)} levels that matter most")
        levels = _in_reading_order(levels)
    caption = "; ".join(filter(None, notes))
    if len(analysis.scope.outputs) > 1:
        caption = f"{wording.output_noun(analysis).title()} {output}{': ' * bool(caption)}{caption}"
    return Panel(feature, output, levels, is_curve, is_main, caption[:1].upper() + caption[1:])


def _in_reading_order(levels: pd.DataFrame) -> pd.DataFrame:
    """Categories from the highest effect down, bins as they rise, and missing values last."""
    is_missing = (levels["kind"] == "missing").to_numpy()
    weight = np.where(is_missing, np.inf, levels["effect"].abs() * np.sqrt(levels["share"]))
    shown = np.sort(np.argsort(-weight, kind="stable")[:_MOST_CATEGORIES])
    order = np.where(levels["kind"] == "bin", 0, -levels["effect"])
    return levels.iloc[shown[np.lexsort((order[shown], is_missing[shown]))]]
