"""What the hook remembers of a run: its models and datasets, in the order they were logged."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import joblib

from mlflow_shapalign.models.wrappers import unwrap
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.tracking.autolog.config import HookConfig
from mlflow_shapalign.tracking.autolog.pairing import HoldOutEvent, ModelEvent, Unpaired, pair
from mlflow_shapalign.tracking.lookup.uris import ModelRef
from mlflow_shapalign.tracking.storage.tags import VersionTags

_HOLD_OUT_CONTEXTS = {
    *("eval", "evaluate", "evaluation", "holdout", "hold-out", "hold_out"),
    *("test", "testing", "val", "valid", "validation"),
}
_TRAINING_CONTEXTS = {"train", "training"}


@dataclass(eq=False)
class SeenModel:
    """A logged model. The object is not kept, as the script may refit it before the rows come."""

    ref: ModelRef
    location: str
    versions: list[VersionTags]
    event: ModelEvent
    config: HookConfig  # as it was when the model was logged
    training: Any  # the run's latest training dataset when the model was logged
    fingerprint: str | None  # equal for a search and its best estimator
    is_untagged: bool  # the plugin has written nothing about it yet
    # The index of its hold-out, or why it has none. None while the hook has nothing to add.
    paired: int | Unpaired | None = None


class HoldOut(NamedTuple):
    dataset: Any
    event: HoldOutEvent
    training: Any  # the run's latest training dataset when the hold-out was logged


# What makes two analyses the same: a fingerprint, the index of a hold-out, the config,
# and the id of a training dataset.
AnalysisKey = tuple[str | None, int | None, HookConfig, int]


@dataclass
class SeenRun:
    models: list[SeenModel] = field(default_factory=list)
    hold_outs: list[HoldOut] = field(default_factory=list)
    arriving: list[tuple[Any, str]] = field(default_factory=list)  # being logged, with its context
    training: Any = None
    has_search: bool = False
    analysed: dict[AnalysisKey, tuple[ModelRef, Analysis]] = field(default_factory=dict)

    def add_dataset(self, dataset: Any, context: str | None) -> None:
        role = str(context).casefold()
        if role in _TRAINING_CONTEXTS:
            self.training = dataset
        elif role in _HOLD_OUT_CONTEXTS and dataset.targets is not None:
            self.arriving.append((dataset, role))

    def add_arrived_hold_outs(self) -> None:
        """Called at the end of `log_inputs`, which may list the training rows after them."""
        arrived, self.arriving = self.arriving, []
        for dataset, context in arrived:
            event = HoldOutEvent((context, _stem(dataset.name)), dataset.digest)
            self.hold_outs.append(HoldOut(dataset, event, self.training))

    def model_event(self, name: str, live: Any, *, has_fallback: bool) -> ModelEvent:
        """The place in the run of the model that is being logged."""
        return ModelEvent((_stem(name), type(live).__name__), len(self.hold_outs), has_fallback)

    def pairs(self, *, finished: bool = False) -> dict[SeenModel, int | Unpaired]:
        """Each model's hold-out, as far as the run has shown it."""
        models = list(self.models)  # another thread may add one
        hold_outs = [hold_out.event for hold_out in self.hold_outs]
        found = pair([model.event for model in models], hold_outs, finished=finished)
        return dict(zip(models, found, strict=True))

    def training_for(self, model: SeenModel, index: int | None) -> Any:
        """The training dataset in force once both the model and its hold-out had been logged."""
        if index is None or index < model.event.position:
            return model.training
        return self.hold_outs[index].training

    def fingerprint(self, live: Any) -> str | None:
        """A hash that a search shares with its best estimator, so that one analysis serves both.

        Hashing a model is slow, so it is None until the run has logged a search.
        """
        inner = unwrap(live)
        self.has_search |= inner is not live
        return joblib.hash(inner) if self.has_search and live is not None else None


def _stem(name: str) -> str:
    """The name without digits, since a loop may number what it logs: fold_1, fold_2."""
    return re.sub(r"\d+", "", name)
