"""XGBoost's JSON format, read one field of all trees at a time."""

from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Any

import numpy as np
from pydantic_core import from_json
from scipy.special import logit

from mlflow_shapalign.data import Floats
from mlflow_shapalign.models.ensemble import (
    LEAF,
    Ensemble,
    category_sets,
    float32_threshold,
    starts,
    without_nodes,
)
from mlflow_shapalign.models.readers.members import NotTrees, check_size
from mlflow_shapalign.models.wrappers import lineage

LOG_OBJECTIVES = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft")
_DELETED = 2**31 - 1  # the split index of a node that pruning cut off


@dataclass(frozen=True)
class Dump:
    learner: dict[str, Any]
    _ensembles: dict[int, Ensemble] = field(default_factory=dict)  # by their rounds

    @classmethod
    def of(cls, booster: Any) -> "Dump":
        return cls(from_json(booster.save_raw("json"))["learner"])

    def ensemble(self, rounds: int, outputs: int) -> Ensemble:
        """The trees of the first `rounds` rounds, or of all if that is zero."""
        if rounds not in self._ensembles:
            self._ensembles[rounds] = _read_ensemble(self, rounds, outputs)
        return self._ensembles[rounds]

    @property
    def model(self) -> dict[str, Any]:
        booster = self.learner["gradient_booster"]
        return booster.get("gbtree", booster)["model"]

    def categories(self) -> dict[int, list[Any]]:
        """By column. XGBoost stores them from release 3.1 on."""
        stored = enumerate(self.model.get("cats", {}).get("enc", []))
        return {column: _category_names(names) for column, names in stored if len(names["values"])}


def booster_of(fitted: Any) -> Any:
    return fitted if "xgboost.Booster" in lineage(fitted) else fitted.get_booster()


def _read_ensemble(dump: Dump, rounds: int, outputs: int) -> Ensemble:
    trees = dump.model["trees"][: dump.model["iteration_indptr"][rounds or -1]]
    if "sum_hessian" not in trees[0]:
        raise NotTrees("this release of XGBoost does not store the covers of vector leaves")

    def joined(name: str, dtype: type = np.int64) -> Any:
        return np.fromiter(chain.from_iterable(tree[name] for tree in trees), dtype)

    sizes = np.array([len(tree["left_children"]) for tree in trees])
    width = max(int(trees[0]["tree_param"]["size_leaf_vector"]), 1)
    check_size(sizes.sum(), width)
    root, left, right = starts(sizes), joined("left_children"), joined("right_children")
    column, condition = joined("split_indices"), joined("split_conditions", np.float32)
    value = (
        condition[:, None] if width == 1 else np.concatenate([_vectors(t, width) for t in trees])
    )
    dropout = dump.learner["gradient_booster"].get("weight_drop", dump.model.get("weight_drop"))
    weights = np.ones(len(trees)) if dropout is None else _floats(dropout[: len(trees)])
    # XGBoost sends the categories of a set to the right, so such a node's children swap sides.
    categorical = (joined("split_type") == 1) & (left >= 0)
    with_sets = np.repeat(root, [len(tree["categories_nodes"]) for tree in trees])
    holders = np.repeat(with_sets + joined("categories_nodes"), joined("categories_sizes"))
    ensemble = Ensemble(
        root=root,
        first_output=np.array(dump.model["tree_info"][: len(trees)], np.intp),
        offset=np.broadcast_to(_base_margin(dump), outputs).copy(),
        column=np.where(left < 0, LEAF, column),
        left=np.where(categorical, right, left),
        right=np.where(categorical, left, right),
        threshold=np.where(categorical, -np.inf, float32_threshold(condition, strict=True)),
        missing_left=joined("default_left", bool) ^ categorical,
        cover=joined("sum_hessian", np.float32).astype(np.float64),
        value=np.where(left[:, None] < 0, value, 0) * np.repeat(weights, sizes)[:, None],
        **category_sets(len(left), holders, joined("categories")),
    )
    return without_nodes(ensemble, (column == _DELETED) & (left < 0))


def _category_names(stored: dict[str, Any]) -> list[Any]:
    if "offsets" not in stored:
        return stored["values"]
    return names_in(np.array(stored["values"]).astype(np.uint8).tobytes(), stored["offsets"])


def names_in(text: bytes, offsets: Any) -> list[str]:
    return [text[start:end].decode(errors="replace") for start, end in pairwise(offsets)]


def _vectors(tree: dict[str, Any], width: int) -> Floats:
    if "leaf_weights" not in tree:
        return _floats(tree["base_weights"]).reshape(-1, width)
    leaf = np.where(np.less(tree["left_children"], 0), tree["right_children"], 0)
    return _floats(tree["leaf_weights"]).reshape(-1, width)[leaf]


def _floats(numbers: list[Any]) -> Floats:
    """The exact float32 values, of which the JSON has only the shortest decimal forms."""
    return np.array(numbers, np.float32).astype(np.float64)


def _base_margin(dump: Dump) -> Floats:
    """`base_score` is one number or a list, on the scale of predictions and not of margins."""
    text = dump.learner["learner_model_param"]["base_score"]
    score = _floats(text.strip("[]").split(","))
    objective = dump.learner["objective"]["name"]
    if objective in ("binary:logistic", "reg:logistic"):
        return logit(score)
    return np.log(score) if objective in LOG_OBJECTIVES else score
