"""`monitor`: a production batch against the model's stored analysis."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Unpack

from mlflow import MlflowClient

from mlflow_shapalign.comparison.batch.compare import compare_batch
from mlflow_shapalign.data import Dataset
from mlflow_shapalign.errors import SettingsError
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.comparison import Comparison
from mlflow_shapalign.settings import Settings, SettingsKeywords
from mlflow_shapalign.tracking.analyze import load_with_dataset
from mlflow_shapalign.tracking.compat.transport import wrap_store_errors
from mlflow_shapalign.tracking.lookup.uris import resolve
from mlflow_shapalign.tracking.storage import batches, store, tags

if TYPE_CHECKING:
    from mlflow_shapalign.datafile import DataFiles

logger = logging.getLogger("mlflow.shapalign")

# A batch is measured with the stored analysis's values of these.
_INHERITED = ("metric", "fixed", "offset", "cluster", "output_columns")
_LONGEST_NAME = 100


def monitor(
    model_uri: str,
    X: Any,
    y: Any = None,
    *,
    batch: str,
    sample_weight: Any = None,
    log: bool = True,
    **settings: Unpack[SettingsKeywords],
) -> Comparison:
    """Check a batch of rows against a logged model's stored analysis.

    Parameters
    ----------
    model_uri
        A model that has an analysis, such as "models:/churn@champion".
    X, y
        The batch's rows, and their labels if they are known.
    batch
        A name, such as "2027-01". A batch of the same name is replaced.
    sample_weight
        One weight per row, if the stored analysis had weights.
    log
        Whether to store the result beside the model's analysis.
    **settings
        As for `analyze` and `compare`. Those that define the score are the stored analysis's.

    Returns
    -------
    Comparison
        Its `batch` says which features moved the output, and how each input differs.

    Examples
    --------
    >>> monitor("models:/churn@champion", january, batch="2027-01").outcome  # doctest: +SKIP
    'unchanged'
    """
    dataset = Dataset.of(X, y, sample_weight=sample_weight)
    return monitor_logged(model_uri, dataset, batch, Settings.from_environment(**settings), log=log)


def monitor_logged(
    uri: str,
    rows: Dataset | Callable[[list[str]], DataFiles],
    name: str,
    settings: Settings,
    *,
    log: bool,
) -> Comparison:
    """`rows` may be a function that opens a file, given the names of the model's features."""
    if not isinstance(name, str) or not 0 < len(name.strip()) <= _LONGEST_NAME:
        raise SettingsError(
            f"The batch needs a name of 1 to {_LONGEST_NAME} characters, such as '2027-01', "
            f"not {name!r:.120}."
        )
    client = MlflowClient()
    ref = resolve(uri, client)
    with wrap_store_errors(f"read the analysis of {uri!r}"):
        stored, folder = store.read(ref.uri, client), tags.locate(store.status_of(ref, client))
    settings = _with_inherited(settings, stored)
    data = rows if isinstance(rows, Dataset) else rows(list(stored.importance.index))
    [loaded], dataset = load_with_dataset([ref.uri], data, settings)
    dataset = loaded.ordered(dataset, settings.side_columns)
    with loaded.in_use():
        found = compare_batch(loaded.model, stored, dataset, settings, name.strip())
    found = found.model_copy(update={"baseline_name": ref.uri})
    if log and folder:
        with wrap_store_errors(f"store the batch {name!r}"):
            folder = batches.write(found, folder, ref.model_id, client)
        logger.info("Stored the batch in runs:/%s/%s", folder.run_id, folder.path)
    return found


def _with_inherited(settings: Settings, stored: Analysis) -> Settings:
    for name in _INHERITED:
        if name not in settings.model_fields_set and (value := stored.scope.settings.get(name)):
            with suppress(SettingsError):  # of the user's own scorer, only the name was stored
                checked = getattr(Settings.of(**{name: value}), name)
                settings = settings.model_copy(update={name: checked})
    return settings
