"""CatBoost's JSON export, read as an ensemble."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from pydantic_core import from_json

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.models.ensemble import LEAF, Ensemble, float32_threshold, starts
from mlflow_shapalign.models.readers.members import NotTrees, check_size

_NO_SPLIT = -1
Nodes = dict[str, Any]  # arrays over the nodes of some trees


@dataclass(frozen=True)
class Parts:
    """The ensemble reads the numeric features, and then a 0/1 column per categorical split."""

    ensemble: Ensemble
    source: Indices
    numeric: Indices  # the positions of the numeric features
    stumps: Any  # a CatBoost model that computes the 0/1 columns, or None if there are none


def read_parts(model: Any) -> Parts:
    check_size(
        2 * int(model.get_tree_leaf_counts().sum()),
        len(np.atleast_1d(model.get_scale_and_bias()[1])),
    )
    dump = _export(model)
    scale, bias = dump["scale_and_bias"]
    splits: dict[int, dict[str, Any]] = {}
    nodes = (_symmetric if "oblivious_trees" in dump else _nested)(dump, splits)
    floats = dump["features_info"].get("float_features", [])
    coded = [split for split in splits.values() if split["split_type"] != "FloatFeature"]
    source_of = _source_finder(dump["features_info"])
    numeric = [feature["flat_feature_index"] for feature in floats]
    source = np.array(numeric + [source_of(split) for split in coded], np.intp)

    # Look-up tables by split index. Leaves have the index -1, and so get the last entry.
    column = np.full(max(splits, default=0) + 2, LEAF)
    border, missing_left = np.full(len(column), 0.5), np.ones(len(column), bool)
    column[[split["split_index"] for split in coded]] = len(floats) + np.arange(len(coded))
    for index, split in splits.items():
        if split["split_type"] == "FloatFeature":
            column[index], border[index] = split["float_feature_index"], split["border"]
            missing_left[index] = floats[column[index]]["nan_value_treatment"] != "AsTrue"
    value = nodes["value"] * scale
    ensemble = Ensemble(
        root=starts(nodes["size"]),
        first_output=np.zeros(len(nodes["size"]), np.intp),
        offset=np.zeros(value.shape[1]) + (bias or 0),
        column=column[nodes["split"]],
        left=nodes["left"],
        right=nodes["right"],
        threshold=float32_threshold(border.astype(np.float32))[nodes["split"]],
        missing_left=missing_left[nodes["split"]],
        cover=nodes["cover"],
        value=value,
    )
    return Parts(ensemble, source, source[: len(floats)], _stumps(dump, coded) if coded else None)


def _export(model: Any) -> dict[str, Any]:
    with TemporaryDirectory() as folder:  # CatBoost exports to files only
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json")
        return from_json(path.read_bytes())


def _stumps(dump: dict[str, Any], splits: list[dict[str, Any]]) -> Any:
    """A model with a one-split tree per categorical split, so that CatBoost evaluates them."""
    import catboost

    trees = [{"leaf_values": [0, 1], "leaf_weights": [1, 1], "splits": [s]} for s in splits]
    kept = {key: dump[key] for key in ("features_info", "ctr_data") if key in dump}
    with TemporaryDirectory() as folder:
        path = Path(folder, "stumps.json")
        path.write_text(json.dumps(kept | {"oblivious_trees": trees, "model_info": {}}))
        return catboost.CatBoost().load_model(str(path), format="json")


def _source_finder(features: dict[str, Any]) -> Callable[[dict[str, Any]], int]:
    """A function from a categorical split to its feature.

    Split indices run over the numeric borders, the one-hot values and the target statistics.
    """
    categorical = features.get("categorical_features", [])
    before = sum(len(feature["borders"] or ()) for feature in features.get("float_features", []))
    before += sum(len(feature.get("values", ())) for feature in categorical)
    statistics = [ctr for ctr in features.get("ctrs", []) for _ in ctr["borders"]]

    def source_of(split: dict[str, Any]) -> int:
        parts = [split]
        if split["split_type"] == "OnlineCtr":
            parts = statistics[split["split_index"] - before]["elements"]
        used = {part.get("cat_feature_index") for part in parts}
        if len(used) > 1:
            raise NotTrees("it splits on target statistics of several features combined")
        return int(categorical[used.pop()]["flat_feature_index"])

    return source_of


def _symmetric(dump: dict[str, Any], splits: dict[int, Any]) -> Nodes:
    def depth_of(tree: dict[str, Any]) -> int:
        return len(tree["splits"] or ())

    trees = sorted(dump["oblivious_trees"], key=depth_of)
    splits |= {split["split_index"]: split for tree in trees for split in tree["splits"] or ()}
    parts = [_full_trees(list(alike), depth) for depth, alike in groupby(trees, depth_of)]
    return {field: np.concatenate([part[field] for part in parts]) for field in parts[0]}


def _full_trees(trees: list[dict[str, Any]], depth: int) -> Nodes:
    """Trees of one depth, level by level. The last split is the root, as in CatBoost's own SHAP."""
    count, leaves = len(trees), 2**depth
    levels = [[split["split_index"] for split in (tree["splits"] or [])[::-1]] for tree in trees]
    split = np.column_stack([np.array(levels, np.intp), np.full(count, _NO_SPLIT)])
    weights = np.array([tree["leaf_weights"] for tree in trees], np.float64)
    leaf_values: Floats = np.array([tree["leaf_values"] for tree in trees], np.float64)
    leaf_values = leaf_values.reshape(count, leaves, -1)
    covers = [weights.reshape(count, 2**level, -1).sum(axis=2) for level in range(depth + 1)]
    left = np.tile(2 * np.arange(2 * leaves - 1) + 1, count)
    return {
        "size": np.full(count, 2 * leaves - 1),
        "split": np.repeat(split, 2 ** np.arange(depth + 1), axis=1).ravel(),
        "left": left,
        "right": left + 1,
        "cover": np.hstack(covers).ravel(),
        "value": np.pad(leaf_values, [(0, 0), (leaves - 1, 0), (0, 0)]).reshape(len(left), -1),
    }


def _nested(dump: dict[str, Any], splits: dict[int, Any]) -> Nodes:
    """Depthwise and Lossguide trees, which the export writes as nested dicts."""
    nodes: list[list[Any]] = []
    values: list[Any] = []

    def visit(node: dict[str, Any], root: int) -> float:
        row: list[Any] = [_NO_SPLIT, 0, 0, node.get("weight")]
        nodes.append(row)
        if "split" not in node:
            values.append(node["value"])
            return row[3]
        row[0] = node["split"]["split_index"]
        splits[row[0]] = node["split"]
        row[1], on_left = len(nodes) - root, visit(node["left"], root)
        row[2], on_right = len(nodes) - root, visit(node["right"], root)
        row[3] = on_left + on_right
        return row[3]

    roots = []
    for tree in dump["trees"]:
        roots.append(len(nodes))
        visit(tree, len(nodes))
    table = np.array(nodes, np.float64)
    split, left, right = table[:, :3].T.astype(np.intp)
    leaf_values = np.array(values, np.float64).reshape(len(values), -1)
    value = np.zeros((len(nodes), leaf_values.shape[1]))
    value[split == _NO_SPLIT] = leaf_values
    size = np.diff(roots, append=len(nodes))
    return {
        "size": size,
        "split": split,
        "left": left,
        "right": right,
        "cover": table[:, 3].copy(),
        "value": value,
    }
