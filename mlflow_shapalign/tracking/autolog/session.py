"""What the hook does with each model, dataset and version that it sees."""

import logging
import math
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import joblib
import mlflow
from mlflow import MlflowClient

from mlflow_shapalign.errors import UnsupportedModelError
from mlflow_shapalign.models.wrappers import lineage, unwrap
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.tracking.autolog import hold_out
from mlflow_shapalign.tracking.autolog.hold_out import Request
from mlflow_shapalign.tracking.loading.flavors import (
    NATIVE_FLAVORS,
    check_fits_in_job,
    check_tabular,
    load_model,
)
from mlflow_shapalign.tracking.registry.uris import Target, of_version
from mlflow_shapalign.tracking.storage import store, tags

logger = logging.getLogger("mlflow.shapalign")

NO_HOLD_OUT = (
    "No hold-out data was given. Call shapalign.autolog(eval_data=(X_test, y_test)), or in the "
    'run mlflow.log_input(mlflow.data.from_pandas(test, targets="label"), context="eval"), '
    "or set MLFLOW_SHAPALIGN_DATA and MLFLOW_SHAPALIGN_TARGET."
)


@dataclass
class _Logged:
    """A logged model. The object is not kept, as the script may refit it before the rows come."""

    target: Target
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
    analysed: dict[str, tuple[Target, Analysis]] = field(default_factory=dict)


class Session:
    """The state of the hook. It takes no lock, which a fork could leave held for good."""

    def __init__(self) -> None:
        self._runs: dict[str, _Run] = {}
        self._waiting: dict[str, deque[_Logged]] = {}  # for a hold-out, by run
        self._told_how = False

    @cached_property
    def request(self) -> Request:
        """Set by `autolog`, or else read from the environment."""
        return Request.of(None, None, None, {})

    def model_logged(self, info: Any, keywords: Mapping[str, Any], versions: list[Any]) -> None:
        target = Target(f"models:/{info.model_id}", info.name, info.model_id, info.run_id)
        with warning_on_fault(target), store.faults_tagged(target):
            check_tabular(info)
            live = next((keywords[key] for key in NATIVE_FLAVORS.values() if key in keywords), None)
            if live is not None and not hasattr(live, "predict"):
                raise UnsupportedModelError(f"A {type(live).__name__} has no predict method.")
            run = self._run(info.run_id)
            logged = _Logged(
                target, info.artifact_path, versions, _fingerprint(live, run), _missing(keywords)
            )
            if self.request.has_hold_out or run.hold_out is not None:
                if run.provisional is not None:
                    run.provisional.append(logged)
                self._analyze(logged, run, live)
            else:
                self._wait(logged)

    def dataset_given(self, dataset: Any, context: str | None) -> None:
        if not hold_out.is_table(dataset) or not (active := mlflow.active_run()):
            return
        run, context = self._run(active.info.run_id), str(context).casefold()
        if context in hold_out.TRAINING_CONTEXTS:
            run.training = dataset
        elif context in hold_out.HOLD_OUT_CONTEXTS and dataset.targets is not None:
            run.hold_out = dataset
            run.analysed.clear()
            if waiting := self._waiting.get(active.info.run_id) or run.provisional:
                self._waiting[active.info.run_id], run.provisional = deque(waiting), []

    def analyze_waiting(self, run_id: str) -> None:
        """Analyse the models that were logged before their run's hold-out."""
        run, waiting = self._runs.get(run_id), self._waiting.get(run_id)
        while waiting and run and run.hold_out is not None:
            logged = waiting.popleft()
            with warning_on_fault(logged.target), store.faults_tagged(logged.target):
                self._analyze(logged, run, None)

    def version_registered(self, version: Any) -> None:
        """Give a new version its model's tags, and compare it with its baseline."""
        client = MlflowClient()
        target = of_version(version, client)
        status = store.status_of(target, client)
        if status:
            current = client.get_model_version(version.name, str(version.version))
            tags.Tagged.version(client, current).write(status)
        if store.locate(status):
            from mlflow_shapalign.tracking.registry.versions import compare_new_version

            alias = self.request.settings.compare_to
            compare_new_version(version.name, str(version.version), alias)
        for logged in list(self._waiting.get(target.run_id or "", ())):
            if logged.target.model_id == target.model_id:
                logged.versions.append(version)

    def run_ended(self, run_id: str) -> None:
        self._runs.pop(run_id, None)
        if self._waiting.get(run_id):
            self._tell_how()

    def _run(self, run_id: str | None) -> _Run:
        # Only the active run is sure to be ended in this process, which frees what it holds.
        if run_id and (active := mlflow.active_run()) and active.info.run_id == run_id:
            return self._runs.setdefault(run_id, _Run())
        return self._runs.get(run_id or "", _Run())

    def _wait(self, logged: _Logged) -> None:
        store.mark(logged.target, {tags.REASON: NO_HOLD_OUT, tags.STATUS: "skipped"})
        run_id = logged.target.run_id
        if run_id not in self._runs:
            self._tell_how()
        if run_id:
            self._waiting.setdefault(run_id, deque()).append(logged)
            self.analyze_waiting(run_id)  # another thread may have given the rows meanwhile

    def _tell_how(self) -> None:
        if not self._told_how:
            self._told_how = True
            logger.warning("A model was not analysed. %s", NO_HOLD_OUT)

    def _analyze(self, logged: _Logged, run: _Run, live: Any) -> None:
        if twin := run.analysed.get(logged.fingerprint or ""):
            store.share(logged.target, *twin)
        else:
            analysis = self._analyze_anew(logged, run, live)
            store.write(logged.target, analysis)
            if logged.fingerprint:
                run.analysed[logged.fingerprint] = logged.target, analysis
            name, advice = logged.target.name, analysis.recommendation
            logger.info(
                "Use %s SHAP for the model %r. %s", advice.perturbation, name, advice.reason
            )
        for version in logged.versions:
            with warning_on_fault(logged.target, "compare the new version of"):
                self.version_registered(version)

    def _analyze_anew(self, logged: _Logged, run: _Run, model: Any) -> Analysis:
        request = self.request
        rows = request.eval_data if request.has_hold_out else hold_out.split(run.hold_out)
        if model is None:
            check_fits_in_job(logged.location)
            model = load_model(logged.location, rows and rows[0])
            if logged.missing is not None:
                model.missing = logged.missing
        X, y = rows or request.read_file(model)
        if rows is None and "autogluon.TabularPredictor" in lineage(model):
            model = load_model(logged.location, X)  # only rows can show what its wrapper adds
        background = request.background
        if background is None and run.training is not None:
            background = hold_out.background_of(run.training, X)
        found = store.analyze_unseen(
            model, X, y, request.settings, background, request.sample_weight
        )
        return found.model_copy(update={"findings": _findings(logged) + found.findings})


@contextmanager
def warning_on_fault(target: Target, action: str = "analyse") -> Iterator[None]:
    """Let the user's script go on. A model that is not tabular is no fault."""
    try:
        yield
    except UnsupportedModelError as error:
        logger.debug("Skipped the model %r. %s", target.name, error)
    except Exception as error:
        reason = tags.reason_for(error)
        logger.warning("Could not %s the model %r. %s", action, target.name, reason)
        logger.debug("The fault in full:", exc_info=True)


def _fingerprint(live: Any, run: _Run) -> str | None:
    """By content, since one object may be refitted and logged again. Only after a search."""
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
