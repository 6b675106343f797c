"""Code to paste that computes SHAP values the recommended way."""

from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.names import INTERVENTIONAL


def snippet(analysis: Analysis) -> str:
    """Python that turns `model`, `X` and perhaps `X_train` into the Explanation `values`."""
    advice, scope = analysis.recommendation, analysis.scope
    fixed = list(scope.settings.get("fixed") or ())
    size = advice.sample_size or advice.rows_needed
    lines = ["import shap", "import mlflow_shapalign as shapalign", ""]
    lines.append(f"rows = shap.sample(X, {size})" if size else "rows = X")
    arguments = ["model", "rows"]
    if advice.perturbation == INTERVENTIONAL:
        source = "X_train" if scope.background_source == "given" else "X"
        lines.append(f"background = shap.sample({source}, {scope.background_rows})")
        arguments.append("background=background")
    arguments.append(f'perturbation="{advice.perturbation}"')
    if fixed:
        arguments.append(f"fixed={fixed!r}")
    return "\n".join([*lines, _call("values = shapalign.explain", arguments)])


def _call(start: str, arguments: list[str]) -> str:
    """On one line where that fits MLflow's narrow frame."""
    inner = ", ".join(arguments)
    return f"{start}({inner})" if len(start + inner) <= 70 else f"{start}(\n    {inner}\n)"
