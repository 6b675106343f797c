"""Run an analysis on MLflow's behalf: of a model in memory, or of logged ones."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from mlflow import MlflowClient

from mlflow_shapalign.data import Dataset
from mlflow_shapalign.errors import UnsupportedModelError, describe
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.settings import Settings
from mlflow_shapalign.tracking.compat.internals import autologgers_muted
from mlflow_shapalign.tracking.loading.flavors import load_model
from mlflow_shapalign.tracking.loading.pyfuncs import is_autogluon_predictor
from mlflow_shapalign.tracking.lookup.uris import ModelRef, resolve
from mlflow_shapalign.tracking.storage import store

if TYPE_CHECKING:
    from mlflow_shapalign.datafile import DataFiles

logger = logging.getLogger("mlflow.shapalign")


def analyze_without_autolog(model: Any, dataset: Dataset, settings: Settings) -> Analysis:
    """Analyse a model, with MLflow's autologgers kept from logging its predictions."""
    # Imported here, so that a script that logs no model does not import numba.
    from mlflow_shapalign.analysis.analyze import analyze_dataset

    with autologgers_muted():
        return analyze_dataset(model, dataset, settings)


def analyze_and_store(uri: str, files: DataFiles, settings: Settings) -> tuple[Analysis, str]:
    """Analyse a logged model and store the result. Gives the analysis, and the URI of its JSON."""
    ref = resolve(uri, MlflowClient())
    with store.tag_failure(ref):
        [analysis] = analyze_logged([ref.uri], files, settings)
        return analysis, store.write(ref, analysis).uri


def analyze_logged(
    uris: Sequence[str], data: Dataset | DataFiles, settings: Settings
) -> list[Analysis]:
    """Analyse logged models on the same rows and background, and with the groups of the first."""
    models, dataset = load_with_dataset(uris, data)
    analyses = []
    for model in models:
        analyses.append(analyze_without_autolog(model, dataset, settings))
        groups = {name: tuple(members) for name, members in analyses[0].groups.items()}
        settings = settings.model_copy(update={"groups": groups})
    return analyses


def load_with_dataset(uris: Sequence[str], data: Dataset | DataFiles) -> tuple[list[Any], Dataset]:
    """Load the models, and read files into the columns and types that they take."""
    if isinstance(data, Dataset):
        return [load_model(uri, data.X) for uri in uris], data
    models = [load_model(uri) for uri in uris]
    dataset = data.dataset_for(*models)
    # It takes rows to check that an AutoGluon predictor predicts as its PythonModel wrapper does.
    checked = [
        load_model(uri, dataset.X) if is_autogluon_predictor(model) else model
        for uri, model in zip(uris, models, strict=True)
    ]
    if list(map(type, checked)) != list(map(type, models)):
        dataset = data.dataset_for(*checked)
    return checked, dataset


@contextmanager
def warn_on_failure(ref: ModelRef, action: str = "analyse") -> Iterator[None]:
    """Turn an error into a warning, so that the user's script goes on."""
    try:
        yield
    except UnsupportedModelError as error:  # such as a text model, which deserves no warning
        logger.debug("Skipped the model %r. %s", ref.name, error)
    except Exception as error:
        logger.warning("Could not %s the model %r. %s", action, ref.name, describe(error))
        logger.debug("Traceback:", exc_info=True)
