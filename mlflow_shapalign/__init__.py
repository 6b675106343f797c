"""Check both Tree SHAP settings against permutation importance for every model logged to MLflow.

MLflow imports this package while it starts, so the public names are loaded on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mlflow_shapalign.version import __version__

if TYPE_CHECKING:
    from mlflow_shapalign.analysis.analyze import analyze
    from mlflow_shapalign.comparison.compare import compare
    from mlflow_shapalign.errors import (
        DataError,
        LimitError,
        SettingsError,
        ShapAlignError,
        UnsupportedModelError,
    )
    from mlflow_shapalign.importance.permutation.importance import permutation_importance
    from mlflow_shapalign.models.readers.cache import clear_cache
    from mlflow_shapalign.report.page import render
    from mlflow_shapalign.results.analysis import Analysis
    from mlflow_shapalign.results.comparison import Comparison
    from mlflow_shapalign.results.overview import Overview
    from mlflow_shapalign.settings import Settings
    from mlflow_shapalign.tracking.autolog.api import autolog
    from mlflow_shapalign.tracking.explain import explain, interactions
    from mlflow_shapalign.tracking.monitor import monitor
    from mlflow_shapalign.tracking.overview import overview
    from mlflow_shapalign.tracking.registry.versions import compare_versions
    from mlflow_shapalign.tracking.storage.store import load_analysis, log_analysis

_MODULE_OF = {
    "Analysis": "results.analysis",
    "Comparison": "results.comparison",
    "Overview": "results.overview",
    "Settings": "settings",
    "DataError": "errors",
    "LimitError": "errors",
    "SettingsError": "errors",
    "ShapAlignError": "errors",
    "UnsupportedModelError": "errors",
    "analyze": "analysis.analyze",
    "autolog": "tracking.autolog.api",
    "clear_cache": "models.readers.cache",
    "compare": "comparison.compare",
    "compare_versions": "tracking.registry.versions",
    "explain": "tracking.explain",
    "interactions": "tracking.explain",
    "load_analysis": "tracking.storage.store",
    "log_analysis": "tracking.storage.store",
    "monitor": "tracking.monitor",
    "overview": "tracking.overview",
    "permutation_importance": "importance.permutation.importance",
    "render": "report.page",
}
__all__ = [
    "Analysis",
    "Comparison",
    "DataError",
    "LimitError",
    "Overview",
    "Settings",
    "SettingsError",
    "ShapAlignError",
    "UnsupportedModelError",
    "__version__",
    "analyze",
    "autolog",
    "clear_cache",
    "compare",
    "compare_versions",
    "explain",
    "interactions",
    "load_analysis",
    "log_analysis",
    "monitor",
    "overview",
    "permutation_importance",
    "render",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
