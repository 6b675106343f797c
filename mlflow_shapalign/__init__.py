"""Check both Tree SHAP settings against permutation importance for every model logged to MLflow.

MLflow imports this package while it starts, so every public name is loaded on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlflow_shapalign.alignment.analyze import analyze as analyze
    from mlflow_shapalign.alignment.compare import compare as compare
    from mlflow_shapalign.alignment.results import Analysis as Analysis
    from mlflow_shapalign.alignment.results import Comparison as Comparison
    from mlflow_shapalign.errors import ShapAlignError as ShapAlignError
    from mlflow_shapalign.importance.api import explain as explain
    from mlflow_shapalign.importance.api import permutation_importance as permutation_importance
    from mlflow_shapalign.report.page import render as render
    from mlflow_shapalign.settings import Settings as Settings
    from mlflow_shapalign.tracking.hook import autolog as autolog
    from mlflow_shapalign.tracking.store import load_analysis as load_analysis
    from mlflow_shapalign.tracking.store import log_analysis as log_analysis
    from mlflow_shapalign.tracking.versions import compare_versions as compare_versions

_MODULE_OF = {
    "Analysis": "alignment.results",
    "Comparison": "alignment.results",
    "Settings": "settings",
    "ShapAlignError": "errors",
    "analyze": "alignment.analyze",
    "autolog": "tracking.hook",
    "compare": "alignment.compare",
    "compare_versions": "tracking.versions",
    "explain": "importance.api",
    "load_analysis": "tracking.store",
    "log_analysis": "tracking.store",
    "permutation_importance": "importance.api",
    "render": "report.page",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
