"""AutoGluon's TabularPredictor: a weighted sum of its members' predictions."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import joblib
import numpy as np

from mlflow_shapalign.data import Floats, Indices, Table
from mlflow_shapalign.errors import DataError, UnsupportedModelError, storable
from mlflow_shapalign.models.composition import followed_by, on_response_scale, with_reason
from mlflow_shapalign.models.inputs.columns import Column, Inputs, Kind
from mlflow_shapalign.models.links import Temperature
from mlflow_shapalign.models.model import Member, Model, Predict
from mlflow_shapalign.models.preprocessing import CachedStep, with_preprocessing
from mlflow_shapalign.models.probing import MIXED, probed_sources
from mlflow_shapalign.models.readers.autogluon import internals
from mlflow_shapalign.models.readers.autogluon.layers import Layers
from mlflow_shapalign.models.readers.context import ReaderContext
from mlflow_shapalign.models.readers.members import NotTrees
from mlflow_shapalign.models.readers.outputs import as_columns, classifier, regressor
from mlflow_shapalign.models.safe_call import ONE_AT_A_TIME

_KINDS: dict[str, Kind] = {"int": "numeric", "float": "numeric"}
_SAMPLE_ROWS = 32
_CALIBRATED_TOLERANCE = 1e-3  # a temperature magnifies float32 rounding near 0 and 1


def inputs(fitted: Any) -> Inputs:
    if not fitted.is_fit:
        raise UnsupportedModelError("The TabularPredictor is not fitted. Call fit first.")
    types = fitted.feature_metadata_in.type_map_raw  # without constant and duplicate columns
    return Inputs.named(
        Column(name, _KINDS.get(types.get(name), "unknown"), required=name in types)
        for name in map(str, fitted.original_features)
    )


def read(fitted: Any, context: ReaderContext) -> Model:
    whole = _as_black_box(fitted)
    try:
        predictor = internals.in_memory(fitted)
        whole = _as_black_box(predictor)
        return _as_members(predictor, whole, context)
    except NotTrees as reason:
        why = str(reason)
    except DataError:
        raise
    except Exception as error:  # a later release may be built differently
        why = f"its members could not be read ({storable(error)})"
    return with_reason(whole, why)


@dataclass(frozen=True, eq=False)
class _Output:
    predictor: Any

    def __call__(self, rows: Table) -> Floats:
        with ONE_AT_A_TIME:  # members set their own parameters while they predict
            if not self.predictor.can_predict_proba:
                return as_columns(self.predictor.predict(rows.frame()))
            probabilities = as_columns(self.predictor.predict_proba(rows.frame()))
        return probabilities[:, 1:] if probabilities.shape[1] == 2 else probabilities


@dataclass(frozen=True, eq=False)
class _OnFrame:
    """One of AutoGluon's steps, called on a new frame because some assign to their input."""

    step: Any

    def __call__(self, rows: Table) -> Table:
        return Table.of(self.step(rows.frame()))


@dataclass(frozen=True, eq=False)
class _Prediction:
    model: Any

    def __call__(self, rows: Table) -> Floats:
        with ONE_AT_A_TIME:
            return as_columns(self.model.predict_proba(rows.frame()))


def _as_black_box(predictor: Any) -> Model:
    member = Member(_Output(predictor))
    if predictor.can_predict_proba:
        threshold = predictor.decision_threshold
        fields = {} if threshold is None else {"threshold": float(threshold)}
        return classifier(predictor, member, [predictor.class_labels], **fields)
    levels = predictor.quantile_levels if predictor.problem_type == "quantile" else [None]
    return regressor(predictor, member, len(levels), one_target=True)


def _as_members(predictor: Any, whole: Model, context: ReaderContext) -> Model:
    best = internals.best_model(predictor)
    terms = list(internals.terms(predictor, best))
    if predictor.problem_type == "quantile" or not any(term.is_tree_model for term in terms):
        raise NotTrees("none of its members is a tree model that predicts one target")
    layers = Layers(predictor, terms)
    generate = _OnFrame(
        partial(_generated, internals.transform_features(predictor), layers.columns)
    )
    sample = generate(context.examples(_SAMPLE_ROWS))
    origins, position = internals.original_features(predictor), context.rows.names.index
    origins |= {column: [context.rows.names[0]] for column in layers.columns}
    source = np.array(
        [position(origins[n][0]) if len(set(origins[n])) == 1 else MIXED for n in sample.names]
    )
    reader = _TermReader(replace(context, rows=sample, background=None, y=None), {}, {})
    model = layers.model(lambda term: reader.part(term, whole), sample, whole)
    if (kept := internals.kept_classes(predictor)) is not None:
        model = followed_by(model, partial(_over_all_classes, kept, len(whole.outputs)))
    if (temperature := internals.temperature(best)) is not None:
        lenient = tuple(
            m
            if not m.trees or m.trees.stacked
            else replace(m, trees=replace(m.trees, tolerance=_CALIBRATED_TOLERANCE))
            for m in model.members
        )
        model = followed_by(replace(model, members=lenient), Temperature(float(temperature)))
    return replace(with_preprocessing(model, generate, source), own_output=whole.members[0].predict)


def _generated(transform: Any, stack_columns: list[str], frame: Any) -> Any:
    """The generated features, and zeros in place of the predictions that stackers read."""
    return transform(frame).assign(**dict.fromkeys(stack_columns, np.float32(0)))


@dataclass(frozen=True)
class _TermReader:
    """Reads members as functions of the generated features. Equal steps are run only once."""

    context: ReaderContext  # with a sample of the generated features
    steps: dict[str, tuple[CachedStep, Indices]]
    encoders: dict[tuple[int, str], Predict]

    def part(self, term: internals.Term, whole: Model) -> Model:
        if not term.is_tree_model:
            why = f"its member {term.model.name} is not a tree model"
            return replace(whole, members=(Member(_Prediction(term.model), why_black_box=why),))
        step, columns = self._preprocessing(term.model)
        inner = self.context.after(step).read(term.model.model)
        member = with_preprocessing(inner, step, columns).members[0]
        if member.trees and inner.members[0].trees:
            key = id(step), joblib.hash(inner.members[0].trees.encode)
            encode = self.encoders.setdefault(key, member.trees.encode)
            member = replace(member, trees=replace(member.trees, encode=encode))
        return on_response_scale(replace(inner, members=(member,)))

    def _preprocessing(self, model: Any) -> tuple[CachedStep, Indices]:
        names, sample = internals.preprocessed_columns(model), self.context.rows
        step = CachedStep(_OnFrame(model.preprocess))
        if names is None:
            return step, probed_sources(step, sample, np.arange(len(sample.names)))
        key = joblib.hash(internals.preprocessing_state(model))
        if key not in self.steps:
            if len(names) != len(step(sample).names):
                raise NotTrees(f"the columns of its member {model.name} could not be traced")
            self.steps[key] = step, np.array([sample.names.index(name) for name in names])
        return self.steps[key]


def _over_all_classes(kept: list[int], count: int, probabilities: Floats) -> Floats:
    """Add outputs of probability zero for the classes that AutoGluon dropped as too rare."""
    if len(kept) == 2:  # the one output is that of the second kept class
        probabilities = np.concatenate([1 - probabilities, probabilities], axis=-1)
    return probabilities @ np.eye(count)[kept]
