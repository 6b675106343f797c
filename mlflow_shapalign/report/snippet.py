"""Code to paste: SHAP values the recommended way, and the features to leave out."""

from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.names import INTERVENTIONAL

_LIST_WIDTH = 52  # characters that fit MLflow's narrow frame


def snippet(analysis: Analysis, model_id: str | None = None) -> str:
    """Python that turns `X`, and perhaps `X_train` and `model`, into the Explanation `values`."""
    advice, scope = analysis.recommendation, analysis.scope
    size = advice.sample_size or advice.rows_needed
    lines = [
        "import shap",
        "import mlflow_shapalign as shapalign",
        "",
        *_inputs(analysis, model_id),
    ]
    lines.append(f"rows = shap.sample(X, {size})" if size else "rows = X")
    arguments = ["model", "rows"]
    if advice.perturbation == INTERVENTIONAL:
        source = "X_train" if scope.background_source == "given" else "X"
        lines.append(f"background = shap.sample({source}, {scope.background_rows})")
        arguments.append("background=background")
    arguments.append(f'perturbation="{advice.perturbation}"')
    for setting in ("fixed", "output_columns"):
        if names := scope.settings.get(setting):
            arguments.append(f"{setting}={list(names)!r}")
    return "\n".join([*lines, _call("values = shapalign.explain", arguments)])


def drop_snippet(analysis: Analysis, most_characters: int) -> str:
    """Python that sets `droppable`. A list too long for the page is read from the analysis."""
    if len(repr(analysis.droppable)) > most_characters:
        return "droppable = analysis.droppable"
    lines = ["droppable = [", "   "]
    for name in map(repr, analysis.droppable):
        if lines[-1].strip() and len(lines[-1] + name) > _LIST_WIDTH:
            lines.append("   ")
        lines[-1] += f" {name},"
    return "\n".join([*lines, "]"])


def _inputs(analysis: Analysis, model_id: str | None) -> list[str]:
    """What the reader must have at hand."""
    scope, settings = analysis.scope, analysis.scope.settings
    named = [settings.get("offset"), settings.get("cluster"), *settings.get("segments", ())]
    inputs = {*analysis.importance.index, *(settings.get("fixed") or ()), None}
    beside = [repr(name) for name in dict.fromkeys(named) if name not in inputs]
    lines = [f"# X: the hold-out rows{', without ' if beside else ''}{', '.join(beside)}"]
    if (
        analysis.recommendation.perturbation == INTERVENTIONAL
        and scope.background_source == "given"
    ):
        lines.append("# X_train: the training rows")
    if model_id:
        return [*lines, f"model = {f'models:/{model_id}'!r}"]
    return [*lines, "# model: the fitted model, or its MLflow URI"]


def _call(start: str, arguments: list[str]) -> str:
    """On one line where that fits MLflow's narrow frame."""
    inner = ", ".join(arguments)
    return f"{start}({inner})" if len(start + inner) <= 70 else f"{start}(\n    {inner}\n)"
