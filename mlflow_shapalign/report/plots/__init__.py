"""Plots of results. Each function returns a matplotlib Figure and leaves pyplot alone."""

from mlflow_shapalign.report.plots.beeswarm import plot_beeswarm
from mlflow_shapalign.report.plots.comparison import plot_comparison
from mlflow_shapalign.report.plots.correlation import plot_correlation
from mlflow_shapalign.report.plots.effect_changes import plot_effect_changes
from mlflow_shapalign.report.plots.effects import plot_effects
from mlflow_shapalign.report.plots.history import plot_history
from mlflow_shapalign.report.plots.importance import plot_groups, plot_importance
from mlflow_shapalign.report.plots.overlap import plot_overlap
from mlflow_shapalign.report.plots.summary import plot_summary

__all__ = [
    "plot_beeswarm",
    "plot_comparison",
    "plot_correlation",
    "plot_effect_changes",
    "plot_effects",
    "plot_groups",
    "plot_history",
    "plot_importance",
    "plot_overlap",
    "plot_summary",
]
