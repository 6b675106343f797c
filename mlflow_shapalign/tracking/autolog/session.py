"""What the hook does with each model, dataset and version that it sees."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import mlflow
from mlflow import MlflowClient

from mlflow_shapalign.data import Dataset
from mlflow_shapalign.errors import UnsupportedModelError
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.tracking.analyze import (
    analyze_loaded,
    load_with_dataset,
    log_outcome,
    read_files,
    warn_on_failure,
)
from mlflow_shapalign.tracking.autolog.config import HookConfig
from mlflow_shapalign.tracking.autolog.pairing import Unpaired
from mlflow_shapalign.tracking.autolog.runs import SeenModel, SeenRun
from mlflow_shapalign.tracking.compat.internals import set_model_tags
from mlflow_shapalign.tracking.compat.stores import client_of_copy
from mlflow_shapalign.tracking.loading import datasets
from mlflow_shapalign.tracking.loading.flavors import (
    NATIVE_FLAVORS,
    check_fits_in_job,
    check_tabular,
)
from mlflow_shapalign.tracking.loading.loaded import MISSING_TAG, LoadedModel
from mlflow_shapalign.tracking.lookup.uris import ModelRef
from mlflow_shapalign.tracking.registry.new_versions import gate, tag_and_gate
from mlflow_shapalign.tracking.storage import store, tags
from mlflow_shapalign.tracking.storage.tags import VersionTags
from mlflow_shapalign.tracking.storage.write import write

logger = logging.getLogger("mlflow.shapalign")


class Session:
    """The state of the hook. It takes no lock, since a fork could leave one held for good."""

    def __init__(self) -> None:
        self._runs: dict[str, SeenRun] = {}
        self._warned_of: set[Unpaired] = set()

    @cached_property
    def config(self) -> HookConfig:
        """Set by `autolog`, or else read from the environment."""
        return HookConfig.of(None, None, None, {})

    def model_logged(self, info: Any, keywords: Mapping[str, Any], created: list[Any]) -> None:
        versions = [VersionTags(client, version) for client, version in created]
        ref = ModelRef(f"models:/{info.model_id}", info.name, info.model_id, info.run_id)
        with warn_on_failure(ref), store.tag_failure(ref, versions):
            check_tabular(info)
            model = next(
                (keywords[key] for key in NATIVE_FLAVORS.values() if key in keywords), None
            )
            if model is not None and not hasattr(model, "predict"):
                raise UnsupportedModelError(f"A {type(model).__name__} has no predict method.")
            live = None if model is None else LoadedModel.live(model, info)
            if live and live.missing is not None:
                set_model_tags(MlflowClient(), info.model_id, {MISSING_TAG: str(live.missing)})
            run = self._runs.setdefault(info.run_id, SeenRun()) if info.run_id else SeenRun()
            event = run.model_event(info.name, model, has_fallback=self.config.has_hold_out)
            seen = SeenModel(
                ref,
                info.artifact_path,
                versions,
                event,
                self.config,
                run.training,
                run.fingerprint(model),
                is_untagged=tags.STATUS not in info.tags,
            )
            run.models.append(seen)
            self._settle(seen, run.pairs()[seen], run, live)
            self._settle_all(run, finished=False)  # another thread may have logged a hold-out
            if not (active := mlflow.active_run()) or active.info.run_id != info.run_id:
                self._warn_of_skipped([seen])  # this process may never see the run end

    def run_model_logged(self, run_id: str, metadata: Any) -> None:
        """Tag a model that bypassed `Model.log` as skipped."""
        name = metadata.artifact_path
        ref = ModelRef(f"runs:/{run_id}/{name}", name, run_id=run_id)
        with warn_on_failure(ref), store.tag_failure(ref):
            check_tabular(metadata)
            raise UnsupportedModelError(
                "The model was logged as a run's files. Analyse it with: shapalign analyze"
            )

    def dataset_logged(self, dataset: Any, context: str | None) -> None:
        if datasets.is_table(dataset) and (active := mlflow.active_run()):
            self._runs.setdefault(active.info.run_id, SeenRun()).add_dataset(dataset, context)

    def inputs_stored(self, run_id: str) -> None:
        """Analyse the models that were waiting for a hold-out."""
        if run := self._runs.get(run_id):
            run.add_arrived_hold_outs()
            self._settle_all(run, finished=False)

    def run_ended(self, run_id: str, *, finished: bool) -> None:
        """Analyse the waiting models, unless the run may have stopped in the middle of a fold."""
        if not (run := self._runs.pop(run_id, None)):
            return
        self._settle_all(run, finished=finished)
        self._warn_of_skipped(run.models)
        # The run may be resumed to log the hold-out. Its datasets are let go.
        if not run.hold_outs and (waiting := [seen for seen in run.models if _is_skipped(seen)]):
            self._runs[run_id] = SeenRun([replace(seen, training=None) for seen in waiting])

    def version_registered(self, client: MlflowClient, created: Any) -> None:
        version = VersionTags(client_of_copy(created, client), created)
        ref = tag_and_gate(version, self.config.settings)
        for seen in self._runs.get(ref.run_id or "", SeenRun()).models:
            if seen.ref.model_id == ref.model_id:
                seen.versions.append(version)

    def _settle_all(self, run: SeenRun, *, finished: bool) -> None:
        for seen, paired in run.pairs(finished=finished).items():
            # A model that has been given a hold-out keeps it.
            if isinstance(seen.paired, Unpaired) and paired != seen.paired:
                with warn_on_failure(seen.ref), store.tag_failure(seen.ref, seen.versions):
                    if _was_analysed_by_the_user(seen):
                        seen.paired = None
                    else:
                        self._settle(seen, paired, run, None)

    def _settle(
        self, seen: SeenModel, paired: int | Unpaired, run: SeenRun, live: LoadedModel | None
    ) -> None:
        """Analyse the model on its own hold-out, else on the general one, or else say why not."""
        seen.paired = paired
        if isinstance(paired, int):
            self._analyze(seen, paired, run, live)
        elif _is_skipped(seen):
            store.mark(seen.ref, {tags.REASON: paired.value, tags.STATUS: "skipped"}, seen.versions)
        else:
            self._analyze(seen, None, run, live)
        seen.is_untagged = False

    def _warn_of_skipped(self, models: list[SeenModel]) -> None:
        for seen in filter(_is_skipped, models):
            if isinstance(seen.paired, Unpaired) and seen.paired not in self._warned_of:
                self._warned_of.add(seen.paired)
                logger.warning("A model was not analysed. %s", seen.paired.value)

    def _analyze(
        self, seen: SeenModel, index: int | None, run: SeenRun, live: LoadedModel | None
    ) -> None:
        """Analyse and store, on the run's hold-out with this index, or else on the general one."""
        config, training = seen.config, run.training_for(seen, index)
        key = seen.fingerprint, index, config, id(training)
        if twin := run.analysed.get(key):
            store.share(seen.ref, *twin, MlflowClient())
            for version in seen.versions:
                version.reload()
                tag_and_gate(version, config.settings)
            return
        hold_out = None if index is None else run.hold_outs[index].dataset
        analysis = _analysis_of(seen, live, hold_out, training, config)
        write(
            seen.ref,
            analysis,
            MlflowClient(),
            new_versions=seen.versions,
            gate=partial(gate, settings=config.settings),
            just_logged=seen.is_untagged,
        )
        if seen.fingerprint:
            run.analysed[key] = seen.ref, analysis
        log_outcome(seen.ref, analysis)


def _is_skipped(seen: SeenModel) -> bool:
    if seen.paired is Unpaired.WAITING:
        return True
    return isinstance(seen.paired, Unpaired) and not seen.event.has_fallback


def _was_analysed_by_the_user(seen: SeenModel) -> bool:
    """Whether a model that the hook skipped has since got an analysis, as from `log_analysis`."""
    return _is_skipped(seen) and bool(tags.locate(store.status_of(seen.ref, MlflowClient())))


def _analysis_of(
    seen: SeenModel, live: LoadedModel | None, hold_out: Any, training: Any, config: HookConfig
) -> Analysis:
    data = config.hold_out() if hold_out is None else datasets.from_eval_data(hold_out)
    if live is None:
        check_fits_in_job(seen.location)
        [loaded], dataset = load_with_dataset([seen.location], data, config.settings)
    else:
        loaded = live
        dataset = data if isinstance(data, Dataset) else read_files(data, [live], config.settings)
    background = config.background
    if background is None and training is not None:
        background = datasets.background_from(training, dataset.X)
    return analyze_loaded(loaded, replace(dataset, background=background), config.settings)
