"""Every use of AutoGluon's private names, so that a new release breaks one file only."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlflow_shapalign.models.readers.members import NotTrees
from mlflow_shapalign.models.wrappers import lineage

_TREE_MODELS = {
    f"autogluon.{name}" for name in ("LGBModel", "XGBoostModel", "CatBoostModel", "RFModel")
}
# All that a tree model's `preprocess` depends on. Models that agree in these share one call.
_PREPROCESSING_STATE = (
    "features",
    "_features_internal",
    "_category_mapping",
    "_ohe_generator",
    "_label_encoder",
)


@dataclass(frozen=True)
class Term:
    """A model in the predictor's weighted sum."""

    model: Any
    weight: float
    is_tree_model: bool
    path: tuple[str, ...]  # the names of its bag and of itself, which identify it
    stacker: Any = None  # its bag, if that reads the predictions of other models


def private(owner: Any, name: str) -> Any:
    if not hasattr(owner, name):
        raise NotTrees(
            f"this release of AutoGluon has no {type(owner).__name__}.{name}, "
            "which is needed to find the predictor's trees"
        )
    return getattr(owner, name)


def in_memory(predictor: Any) -> Any:
    """A copy with its models in memory. The predictor itself reloads them for each prediction."""
    loaded = copy.copy(predictor)
    loaded._trainer = trainer = copy.copy(private(predictor, "_trainer"))
    loaded._learner = copy.copy(private(predictor, "_learner"))
    loaded._learner.trainer = trainer
    names = trainer.get_minimum_model_set(predictor.model_best)
    trainer.models = {name: _with_children(trainer.load_model(name)) for name in names}
    return loaded


def best_model(predictor: Any) -> Any:
    return private(predictor, "_trainer").load_model(predictor.model_best)


def temperature(model: Any) -> float | None:
    return private(model, "temperature_scalar")


def terms(predictor: Any, model: Any, weight: float = 1.0) -> Iterator[Term]:
    """The terms of `model` before its temperature scaling. Bags of trees give one per fold."""
    kinds = set(lineage(model))
    if "autogluon.WeightedEnsembleModel" in kinds:
        # After refit_full the weights keep the names of the models that were refitted.
        names = private(model, "stack_column_prefix_to_model_map")
        for prefix, share in private(model, "_get_model_weights")().items():
            member = private(predictor, "_trainer").load_model(names[prefix])
            if share:
                yield from _member_terms(predictor, member, weight * share)
    elif "autogluon.BaggedEnsembleModel" in kinds:
        stacker = model if getattr(model, "stack_column_prefix_lst", None) else None
        for child in map(model.load_child, model.models):
            for term in _member_terms(predictor, child, weight / len(model.models)):
                yield replace(term, path=(model.name, child.name), stacker=stacker)
    else:
        plain = copy.copy(model)
        plain.temperature_scalar = None
        yield Term(plain, weight, bool(kinds & _TREE_MODELS), (model.name,))


def _member_terms(predictor: Any, model: Any, weight: float) -> Iterator[Term]:
    found = list(terms(predictor, model, weight))
    if temperature(model) is None and any(term.is_tree_model for term in found):
        yield from found
    elif "autogluon.WeightedEnsembleModel" in lineage(model):
        raise NotTrees("it stacks one weighted ensemble on another")
    else:
        yield Term(model, weight, False, (model.name,), found[0].stacker)


def stack_inputs(predictor: Any, stacker: Any) -> Iterator[tuple[list[str], list[Term]]]:
    """For each model that a stacker reads, the columns that hold its predictions and its terms."""
    names = private(stacker, "stack_column_prefix_to_model_map")
    for prefix in stacker.stack_column_prefix_lst:
        model = private(predictor, "_trainer").load_model(names[prefix])
        columns = private(stacker, "set_stack_columns")([prefix])[0]
        yield columns, list(_member_terms(predictor, model, 1.0))


def _with_children(model: Any) -> Any:
    if "autogluon.BaggedEnsembleModel" not in lineage(model):
        return model
    loaded = copy.copy(model)
    loaded.models = [model.load_child(child) for child in model.models]
    return loaded


def transform_features(predictor: Any) -> Any:
    return private(predictor, "_learner").feature_generator.transform


def original_features(predictor: Any) -> dict[str, list[str]]:
    """For each generated feature, the user's columns that it is made from."""
    origins: dict[str, list[str]] = {}
    links = private(predictor, "_learner").feature_generator.get_feature_links()
    for original, generated in links.items():
        for name in generated:
            origins.setdefault(name, []).append(original)
    return origins


def kept_classes(predictor: Any) -> list[int] | None:
    """The classes that the models were fitted to, if AutoGluon dropped rare ones."""
    cleaner = private(predictor, "_learner").label_cleaner
    return cleaner.label_index_to_keep if getattr(cleaner, "invalid_class_count", 0) else None


def preprocessing_state(model: Any) -> tuple[Any, ...]:
    return (type(model).__name__, *(getattr(model, name, None) for name in _PREPROCESSING_STATE))


def preprocessed_columns(model: Any) -> list[str] | None:
    """The generated feature that each column of `model.preprocess` comes from, if known."""
    if private(model, "_model_specific_feature_generators") is not None:
        return None
    one_hot = getattr(model, "_ohe_generator", None)
    if one_hot is None:
        # A model may reorder its features, and LightGBM may have renamed them first.
        renamed = getattr(model, "_features_internal_map", None) or {}
        original = {new: name for name, new in renamed.items()}
        return [original.get(name, name) for name in private(model, "_features_internal")]
    if not one_hot.cat_cols:
        return list(one_hot.other_cols)
    rare = private(one_hot.ohe_encs, "infrequent_indices_")  # merged into one column
    widths = [
        len(one_hot.labels[name]) - max(len(merged) - 1, 0)
        for name, merged in zip(one_hot.cat_cols, rare, strict=True)
    ]
    return [*np.repeat(one_hot.cat_cols, widths).tolist(), *one_hot.other_cols]
