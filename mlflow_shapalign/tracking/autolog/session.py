"""What the hook does with each model, dataset and version that it sees."""

import logging
import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import joblib
import mlflow
from mlflow import MlflowClient

from mlflow_shapalign.data import Dataset
from mlflow_shapalign.errors import UnsupportedModelError
from mlflow_shapalign.models.wrappers import unwrap
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.tracking.analyze import (
    analyze_without_autolog,
    load_with_dataset,
    warn_on_failure,
)
from mlflow_shapalign.tracking.autolog.config import HookConfig
from mlflow_shapalign.tracking.loading import datasets
from mlflow_shapalign.tracking.loading.flavors import (
    NATIVE_FLAVORS,
    check_fits_in_job,
    check_tabular,
)
from mlflow_shapalign.tracking.lookup.uris import ModelRef, of_version
from mlflow_shapalign.tracking.storage import store, tags

logger = logging.getLogger("mlflow.shapalign")

HOLD_OUT_CONTEXTS = {
    *("eval", "evaluate", "evaluation", "holdout", "hold-out", "hold_out"),
    *("test", "testing", "val", "valid", "validation"),
}
TRAINING_CONTEXTS = {"train", "training"}
NO_HOLD_OUT = (
    "No hold-out data was given. Call shapalign.autolog(eval_data=(X_test, y_test)), or in the "
    'run mlflow.log_input(mlflow.data.from_pandas(test, targets="label"), context="eval"), '
    "or set MLFLOW_SHAPALIGN_DATA and MLFLOW_SHAPALIGN_TARGET."
)


@dataclass
class _Logged:
    """A logged model. The object is not kept, as the script may refit it before the rows come."""

    ref: ModelRef
    location: str
    versions: list[Any]
    fingerprint: str | None  # equal for a search and its best estimator
    missing: float | None  # XGBoost's marker of a missing value, which MLflow does not save


@dataclass
class _Run:
    """What is held until a run ends."""

    hold_out: Any = None
    training: Any = None
    # Once a hold-out has followed its model, the next model's own may follow too, as in a loop
    # over folds. These models have had the earlier one, and are analysed again if another comes.
    provisional: list[_Logged] | None = None
    has_search: bool = False
    analysed: dict[str, tuple[ModelRef, Analysis]] = field(default_factory=dict)


class Session:
    """The state of the hook. It takes no lock, which a fork could leave held for good."""

    def __init__(self) -> None:
        self._runs: dict[str, _Run] = {}
        self._waiting: dict[str, deque[_Logged]] = {}  # for a hold-out, by run
        self._has_warned = False

    @cached_property
    def config(self) -> HookConfig:
        """Set by `autolog`, or else read from the environment."""
        return HookConfig.of(None, None, None, {})

    def model_logged(self, info: Any, keywords: Mapping[str, Any], versions: list[Any]) -> None:
        ref = ModelRef(f"models:/{info.model_id}", info.name, info.model_id, info.run_id)
        with warn_on_failure(ref), store.tag_failure(ref):
            check_tabular(info)
            live = next((keywords[key] for key in NATIVE_FLAVORS.values() if key in keywords), None)
            if live is not None and not hasattr(live, "predict"):
                raise UnsupportedModelError(f"A {type(live).__name__} has no predict method.")
            run = self._run(info.run_id)
            logged = _Logged(
                ref, info.artifact_path, versions, _fingerprint(live, run), _missing(keywords)
            )
            if self.config.has_hold_out or run.hold_out is not None:
                if run.provisional is not None:
                    run.provisional.append(logged)
                self._analyze(logged, run, live)
            else:
                self._wait(logged)

    def dataset_logged(self, dataset: Any, context: str | None) -> None:
        if not datasets.is_table(dataset) or not (active := mlflow.active_run()):
            return
        run, context = self._run(active.info.run_id), str(context).casefold()
        if context in TRAINING_CONTEXTS:
            run.training = dataset
        elif context in HOLD_OUT_CONTEXTS and dataset.targets is not None:
            run.hold_out = dataset
            run.analysed.clear()
            if waiting := self._waiting.get(active.info.run_id) or run.provisional:
                self._waiting[active.info.run_id], run.provisional = deque(waiting), []

    def analyze_waiting(self, run_id: str) -> None:
        """Analyse the models that were logged before their run's hold-out."""
        run, waiting = self._runs.get(run_id), self._waiting.get(run_id)
        while waiting and run and run.hold_out is not None:
            logged = waiting.popleft()
            with warn_on_failure(logged.ref), store.tag_failure(logged.ref):
                self._analyze(logged, run, None)

    def version_registered(self, version: Any) -> None:
        """Give a new version its model's tags, and compare it with its baseline."""
        client = MlflowClient()
        ref = of_version(version, client)
        status = store.status_of(ref, client)
        if status:
            current = client.get_model_version(version.name, str(version.version))
            tags.TagHolder.version(client, current).write(status)
        if store.locate(status):
            from mlflow_shapalign.tracking.registry.versions import compare_new_version

            alias = self.config.settings.compare_to
            compare_new_version(version.name, str(version.version), alias)
        for logged in list(self._waiting.get(ref.run_id or "", ())):
            if logged.ref.model_id == ref.model_id:
                logged.versions.append(version)

    def run_ended(self, run_id: str) -> None:
        self._runs.pop(run_id, None)
        if self._waiting.get(run_id):
            self._warn_no_hold_out()

    def _run(self, run_id: str | None) -> _Run:
        # Only the active run is sure to be ended in this process, which frees what it holds.
        if run_id and (active := mlflow.active_run()) and active.info.run_id == run_id:
            return self._runs.setdefault(run_id, _Run())
        return self._runs.get(run_id or "", _Run())

    def _wait(self, logged: _Logged) -> None:
        store.mark(logged.ref, {tags.REASON: NO_HOLD_OUT, tags.STATUS: "skipped"})
        run_id = logged.ref.run_id
        if run_id not in self._runs:
            self._warn_no_hold_out()
        if run_id:
            self._waiting.setdefault(run_id, deque()).append(logged)
            self.analyze_waiting(run_id)  # another thread may have given the rows meanwhile

    def _warn_no_hold_out(self) -> None:
        if not self._has_warned:
            self._has_warned = True
            logger.warning("A model was not analysed. %s", NO_HOLD_OUT)

    def _analyze(self, logged: _Logged, run: _Run, live: Any) -> None:
        if twin := run.analysed.get(logged.fingerprint or ""):
            store.share(logged.ref, *twin)
        else:
            analysis = self._analyze_anew(logged, run, live)
            store.write(logged.ref, analysis)
            if logged.fingerprint:
                run.analysed[logged.fingerprint] = logged.ref, analysis
            name, advice = logged.ref.name, analysis.recommendation
            logger.info(
                "Use %s SHAP for the model %r. %s", advice.perturbation, name, advice.reason
            )
        for version in logged.versions:
            with warn_on_failure(logged.ref, "compare the new version of"):
                self.version_registered(version)

    def _analyze_anew(self, logged: _Logged, run: _Run, model: Any) -> Analysis:
        config = self.config
        data = config.hold_out() if config.has_hold_out else datasets.from_eval_data(run.hold_out)
        if model is None:
            check_fits_in_job(logged.location)
            [model], dataset = load_with_dataset([logged.location], data)
            if logged.missing is not None:
                model.missing = logged.missing
        else:
            dataset = data if isinstance(data, Dataset) else data.dataset_for(model)
        background = config.background
        if background is None and run.training is not None:
            background = datasets.background_from(run.training, dataset.X)
        dataset = replace(dataset, background=background)
        found = analyze_without_autolog(model, dataset, config.settings)
        return found.model_copy(update={"findings": _findings(logged) + found.findings})


def _fingerprint(live: Any, run: _Run) -> str | None:
    """A hash that a search shares with its best estimator. Runs without a search skip the cost."""
    inner = unwrap(live)
    run.has_search |= inner is not live
    return joblib.hash(inner) if run.has_search and live is not None else None


def _missing(keywords: Mapping[str, Any]) -> float | None:
    missing = getattr(keywords.get(NATIVE_FLAVORS["xgboost"]), "missing", None)
    return None if missing is None or math.isnan(missing) else missing


def _findings(logged: _Logged) -> list[str]:
    if logged.missing is None:
        return []
    return [
        f"The model was trained, and is analysed here, with missing={logged.missing:g}. MLflow "
        f"does not save that, so a loaded copy reads {logged.missing:g} as a number and predicts "
        "otherwise. Give it NaN in those cells, or set `missing` again after loading."
    ]
