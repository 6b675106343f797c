"""Load logged models and analyse them on rows that the user brings."""

import sys
from collections.abc import Sequence
from typing import Any

from mlflow import MlflowClient

from mlflow_shapalign.datafile import DataFiles, Rows
from mlflow_shapalign.errors import DataError, ShapAlignError
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.settings import Settings
from mlflow_shapalign.tracking.loading.flavors import load_model
from mlflow_shapalign.tracking.registry.uris import resolve
from mlflow_shapalign.tracking.storage import store


def analyze_logged(uri: str, files: DataFiles, settings: Settings) -> tuple[Analysis, str]:
    """Analyse a logged model and store the result. Gives the analysis, and the URI of its JSON."""
    target = resolve(uri, MlflowClient())
    with store.faults_tagged(target):
        [analysis] = analyze_alike([target.uri], files, None, settings)
        return analysis, store.write(target, analysis).uri


def analyze_alike(
    uris: Sequence[str], eval_data: Any, background: Any, settings: Settings
) -> list[Analysis]:
    """Analyse models on the same rows and background, and with the groups of the first."""
    models, (X, y, background) = _load_with_rows(uris, eval_data, background)
    analyses = []
    for model in models:
        analyses.append(store.analyze_unseen(model, X, y, settings, background))
        settings = settings.model_copy(update={"groups": analyses[0].groups})
    return analyses


def _load_with_rows(uris: Sequence[str], eval_data: Any, background: Any) -> tuple[list[Any], Rows]:
    if not isinstance(eval_data, DataFiles):
        if not isinstance(eval_data, tuple | list) or len(eval_data) != 2:
            raise DataError(f"eval_data must be (X, y), but is a {type(eval_data).__name__}.")
        rows = Rows(eval_data[0], eval_data[1], background)
        return [_load(uri, rows.X) for uri in uris], rows
    models = [_load(uri) for uri in uris]
    rows = eval_data.rows_for(*models)
    # Only with rows can a predictor be checked against the PythonModel that it was taken out of.
    predictor = getattr(sys.modules.get("autogluon.tabular"), "TabularPredictor", ())
    checked = [
        _load(uri, rows.X) if isinstance(model, predictor) else model
        for uri, model in zip(uris, models, strict=True)
    ]
    if list(map(type, checked)) != list(map(type, models)):
        rows = eval_data.rows_for(*checked)
    return checked, rows


def _load(uri: str, X: Any = None) -> Any:
    try:
        return load_model(uri, X)
    except ShapAlignError:
        raise
    except Exception as error:  # a damaged file, an old pickle or the model's own code
        raise ShapAlignError(
            f"Could not load the model {uri} ({type(error).__name__}: {error}). Check that it "
            "loads here, with the versions in its requirements.txt."
        ) from error
