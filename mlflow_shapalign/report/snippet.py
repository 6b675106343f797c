"""Code to paste that computes SHAP values the recommended way."""

from mlflow_shapalign.alignment.results import Analysis


def snippet(analysis: Analysis) -> str:
    """Python that turns `model`, `X` and perhaps `X_train` into the Explanation `values`."""
    advice, scope = analysis.recommendation, analysis.scope
    fixed = list(scope.settings.get("fixed") or ())
    with_shap = scope.shap_reads_model and not fixed
    size = advice.sample_size or advice.rows_needed
    lines = (
        ["import shap"] if with_shap else ["import shap", "import mlflow_shapalign as shapalign"]
    )
    lines += ["", f"rows = shap.sample(X, {size})" if size else "rows = X"]
    arguments = ["model"] if with_shap else ["model", "rows"]
    if advice.perturbation == "interventional":
        source = "X_train" if scope.background_source == "given" else "X"
        lines.append(f"background = shap.sample({source}, {scope.background_rows})")
        if with_shap:
            lines.append("# Without max_samples, shap keeps only 100 background rows.")
            lines.append(
                "masker = shap.maskers.Independent(background, max_samples=len(background))"
            )
        arguments.append("masker" if with_shap else "background=background")
    if with_shap:
        arguments.append(f'feature_perturbation="{advice.perturbation}"')
        lines += [_call("explainer = shap.TreeExplainer", arguments), "values = explainer(rows)"]
    else:
        arguments.append(f'perturbation="{advice.perturbation}"')
        arguments += [f"fixed={fixed!r}"] if fixed else []
        lines.append(_call("values = shapalign.explain", arguments))
    return "\n".join(lines)


def _call(start: str, arguments: list[str]) -> str:
    """On one line where that fits MLflow's narrow frame."""
    inner = ", ".join(arguments)
    return f"{start}({inner})" if len(start + inner) <= 70 else f"{start}(\n    {inner}\n)"
