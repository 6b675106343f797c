"""`overview`: many models side by side, from their stored analyses alone."""

import logging
from collections import Counter
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow import MlflowClient

from mlflow_shapalign.comparison.overview import Entry, overview_of
from mlflow_shapalign.errors import LimitError, SettingsError, ShapAlignError
from mlflow_shapalign.results.overview import Digest, Overview
from mlflow_shapalign.tracking.compat.transport import wrap_store_errors
from mlflow_shapalign.tracking.lookup.links import link_to
from mlflow_shapalign.tracking.lookup.paths import ROOT
from mlflow_shapalign.tracking.lookup.search import experiment_named, paged, versions_named
from mlflow_shapalign.tracking.storage import many, tags

logger = logging.getLogger("mlflow.shapalign")

MOST_MODELS = 5000
_RUNS_PER_PAGE = 1000


def overview(
    *,
    experiment: str | None = None,
    parent_run: str | None = None,
    model: str | None = None,
    filter_string: str = "",
    log: bool = False,
) -> Overview:
    """Put many models side by side. No model is loaded.

    Parameters
    ----------
    experiment, parent_run, model
        One of: an experiment's name or id, the id of a run with child runs, or the name of a
        registered model.
    filter_string
        An MLflow filter on the runs, such as "params.depth = '6'". For a model, on its versions.
    log
        Whether to store the page and its tables in a new run, beside the best model's.

    Returns
    -------
    Overview
        Print it for a summary, or pass it to `render`.

    Examples
    --------
    >>> overview(experiment="churn").table.head(3)  # doctest: +SKIP
    """
    if sum(scope is not None for scope in (experiment, parent_run, model)) != 1:
        raise SettingsError("Give exactly one of experiment, parent_run and model.")
    client = MlflowClient()
    with wrap_store_errors("make the overview"):
        if model is not None:
            subject, listed = _of_model(model.removeprefix("models:/"), filter_string, client)
        else:
            subject, listed = _of_runs(experiment, parent_run, filter_string, client)
        subject += f" where {filter_string}" * bool(filter_string)
        found = _read(subject, _named_apart(listed), client)
    if log:
        logger.info("Stored the overview as %s", log_overview(found))
    return found


def _of_model(name: str, wanted: str, client: MlflowClient) -> tuple[str, list[many.Listed]]:
    versions = versions_named(name, client, wanted)[::-1]
    return f"the registered model {name!r}", many.of_versions(versions, client)


def _of_runs(
    experiment: str | None, parent_run: str | None, wanted: str, client: MlflowClient
) -> tuple[str, list[many.Listed]]:
    if parent_run is None:
        found = experiment_named(str(experiment), client)
        subject, experiment_id = f"the experiment {found.name!r}", found.experiment_id
    else:
        parent = client.get_run(parent_run).info
        subject, experiment_id = f"the child runs of {parent.run_name!r}", parent.experiment_id
        wanted = " and ".join(
            filter(None, [f"tags.`mlflow.parentRunId` = '{parent.run_id}'", wanted])
        )
    runs = list(paged(partial(client.search_runs, [experiment_id], wanted), _RUNS_PER_PAGE))
    return subject, many.of_runs(runs, client)


def _named_apart(listed: list[many.Listed]) -> dict[str, many.Listed]:
    """Each analysis once, by a name of its own. Several versions or models may share one."""
    by_id = {one.model_id: one for one in reversed(listed)}
    distinct = {tags.revision_in(one.status) or key: one for key, one in by_id.items()}.values()
    uses = Counter(one.name for one in distinct)
    return {one.name + f" ({one.model_id[-6:]})" * (uses[one.name] > 1): one for one in distinct}


def _read(subject: str, models: dict[str, many.Listed], client: MlflowClient) -> Overview:
    if len(models) > MOST_MODELS:
        raise LimitError(
            f"There are {len(models):,} models in {subject}, and an overview takes at most "
            f"{MOST_MODELS:,}. Narrow them down with a filter."
        )
    entries, left_out = [], {}
    digests = many.read_each(list(models.values()), Digest, client)
    for (name, one), (status, digest) in zip(models.items(), digests, strict=True):
        if digest:
            link = link_to(one.run, client)
            entries.append(Entry(one.model_id, name, one.run.info.run_id, link, digest))
        else:
            left_out[name] = status.get(tags.REASON, "It was not analysed.")
    if not entries:
        raise ShapAlignError(
            f"No model of {subject} has an analysis. Make them with: shapalign backfill",
            detail=next(iter(left_out.values()), ""),
        )
    return overview_of(subject, entries, left_out)


def log_overview(found: Overview) -> str:
    """Store the page in a new run, and give its URI."""
    from mlflow_shapalign.report.bundle import write_bundle
    from mlflow_shapalign.report.markdown import links_of

    client = MlflowClient()
    # MLflow's frame blocks a page's links, but those of a run's description work.
    described = {"mlflow.note.content": links_of(found)}
    with TemporaryDirectory(prefix="shapalign-") as folder, wrap_store_errors("store the overview"):
        write_bundle(found, Path(folder))
        experiment_id = client.get_run(found.table["run_id"].iloc[0]).info.experiment_id
        run = client.create_run(experiment_id, tags=described, run_name="shapalign overview").info
        client.log_artifacts(run.run_id, folder, ROOT)
        client.set_terminated(run.run_id)
    return f"runs:/{run.run_id}/{ROOT}/overview.html"
