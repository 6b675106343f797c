"""The three rankings side by side, and the overlap by sample size."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from mlflow_shapalign import Analysis
from projects.charts import BLUE, GREY, ORANGE, bars, estimate

_SETTINGS = {"tree_path_dependent": "Path-dependent", "interventional": "Interventional"}
_COLORS = [ORANGE, BLUE]
_SHOWN = 15  # features


def rankings(analysis: Analysis, title: str) -> Figure:
    leading = analysis.importance.nlargest(_SHOWN, "permutation")
    figure = Figure(figsize=(11, 2 + 0.3 * len(leading)), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    pfi = {"PFI": estimate(leading, "permutation")}
    bars(left, pfi, [GREY], f"PFI: fall in {analysis.scope.metric}")
    shap = {name: estimate(leading, setting) for setting, name in _SETTINGS.items()}
    bars(right, shap, _COLORS, f"Mean |SHAP| ({analysis.scope.scale})")
    figure.suptitle(f"{title}: features in the order of PFI, with 95% intervals")
    return figure


def sample_sizes(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(11, 4), layout="constrained")
    metrics = table.groupby("metric")
    panels = figure.subplots(1, len(metrics), sharey=True)
    for axes, (metric, curves) in zip(panels, metrics, strict=True):
        for (setting, name), color in zip(_SETTINGS.items(), _COLORS, strict=True):
            curve = curves[curves["perturbation"] == setting]
            sizes = curve["sample_size"]
            axes.plot(sizes, curve["overlap"], "o-", color=color, label=name)
            axes.fill_between(sizes, curve["low"], curve["high"], color=color, alpha=0.15, lw=0)
        axes.axhline(curves["ceiling"].iloc[0], color=GREY, ls="--", label="PFI with itself")
        axes.set(xscale="log", xlabel="Rows explained", title=f"PFI by {metric}", ylim=(0, 1))
        axes.set_xticks(sizes, sizes)
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    panels[0].set_ylabel("Top-20 overlap with PFI, with 90% bands")
    panels[0].legend(loc="lower right", frameon=False)
    return figure
