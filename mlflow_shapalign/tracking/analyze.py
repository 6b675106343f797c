"""Run an analysis on MLflow's behalf: of a model in memory, or of logged ones."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from mlflow import MlflowClient

from mlflow_shapalign.data import Dataset
from mlflow_shapalign.errors import UnsupportedModelError, describe
from mlflow_shapalign.models.calls.random_state import random_state_kept
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.settings import Settings
from mlflow_shapalign.tracking.loading.flavors import load_model
from mlflow_shapalign.tracking.loading.loaded import LoadedModel
from mlflow_shapalign.tracking.loading.pyfuncs import is_autogluon_predictor
from mlflow_shapalign.tracking.lookup.uris import ModelRef, resolve
from mlflow_shapalign.tracking.storage import store
from mlflow_shapalign.tracking.storage.write import write

if TYPE_CHECKING:
    from mlflow_shapalign.datafile import DataFiles

logger = logging.getLogger("mlflow.shapalign")


def analyze_loaded(loaded: LoadedModel, dataset: Dataset, settings: Settings) -> Analysis:
    # Imported here, so that a script that logs no model does not import numba.
    from mlflow_shapalign.analysis.analyze import analyze_dataset

    dataset = loaded.ordered(dataset, settings.side_columns)
    with loaded.in_use():
        found = analyze_dataset(loaded.model, dataset, settings)
    findings = list(found.findings)
    findings[len(found.alerts) : len(found.alerts)] = loaded.findings(dataset.X)  # alerts go first
    return found.model_copy(update={"findings": findings})


def analyze_and_store(uri: str, files: DataFiles, settings: Settings) -> tuple[Analysis, str]:
    """Analyse a logged model and store the result. Gives the analysis, and the URI of its JSON."""
    ref = resolve(uri, client := MlflowClient())
    with store.tag_failure(ref):
        [analysis] = analyze_logged([ref.uri], files, settings)
        return analysis, write(ref, analysis, client).uri


def analyze_logged(
    uris: Sequence[str], data: Dataset | DataFiles, settings: Settings
) -> list[Analysis]:
    """Analyse logged models on the same rows and background, and with the groups of the first."""
    models, dataset = load_with_dataset(uris, data, settings)
    analyses = []
    for model in models:
        analyses.append(analyze_loaded(model, dataset, settings))
        groups = {name: tuple(members) for name, members in analyses[0].groups.items()}
        settings = settings.model_copy(update={"groups": groups})
    return analyses


@random_state_kept()
def load_with_dataset(
    uris: Sequence[str], data: Dataset | DataFiles, settings: Settings
) -> tuple[list[LoadedModel], Dataset]:
    """Load the models, and read files into the columns and types that they take."""
    if isinstance(data, Dataset):
        return [load_model(uri, data.X) for uri in uris], data
    models = [load_model(uri) for uri in uris]
    dataset = read_files(data, models, settings)
    # An AutoGluon predictor replaces its PythonModel only if both predict alike on these rows.
    checked = [
        load_model(uri, dataset.X) if is_autogluon_predictor(loaded.model) else loaded
        for uri, loaded in zip(uris, models, strict=True)
    ]
    if [type(one.model) for one in checked] != [type(one.model) for one in models]:
        dataset = read_files(data, checked, settings)
    return checked, dataset


@random_state_kept()
def read_files(files: DataFiles, models: Sequence[LoadedModel], settings: Settings) -> Dataset:
    """The files' rows, in the columns, types and spelling that these models know."""
    from mlflow_shapalign.datafile.spelling import as_learnt
    from mlflow_shapalign.importance.side_columns import read_model_beside

    signatures, beside, last = [one.signature for one in models], settings.side_columns, models[-1]
    dataset = files.dataset_for(
        *(one.model for one in models), signatures=signatures, settings=settings
    )
    with last.in_use():
        return as_learnt(
            lambda rows: read_model_beside(last.model, last.ordered(rows, beside), settings),
            dataset,
        )


def log_outcome(ref: ModelRef, analysis: Analysis) -> None:
    """One line for the training job's log. With an alert or a doubt, it is a warning."""
    advice = analysis.recommendation
    logger.log(
        logging.WARNING if analysis.alerts or advice.doubt else logging.INFO,
        "%sUse %s SHAP for the model %r. %s",
        "".join(f"ALERT: {alert.text} " for alert in analysis.alerts),
        advice.perturbation,
        ref.name,
        advice.reason,
    )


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
