"""CatBoost's JSON export, read as an ensemble."""

import pickle
from itertools import groupby
from typing import Any

import numpy as np

from mlflow_shapalign.data import Floats, Table
from mlflow_shapalign.models.ensemble import LEAF, Ensemble, float32_threshold, starts
from mlflow_shapalign.models.inputs.encoding import Encoder
from mlflow_shapalign.models.model import Trees
from mlflow_shapalign.models.readers.cache import cached
from mlflow_shapalign.models.readers.catboost.categories import Columns, export
from mlflow_shapalign.models.readers.members import check_size

_NO_SPLIT = -1
Nodes = dict[str, Any]  # arrays over the nodes of some trees


def read_trees(model: Any, rows: Table) -> Trees:
    ensemble, columns = cached(model, lambda: [pickle.dumps(model)], lambda: _read(model))
    if not columns.encode.categorical:
        return Encoder().trees(ensemble, rows)
    return Trees(ensemble, columns.encode, np.array(columns.source), lookups=columns.combinations)


def _read(model: Any) -> tuple[Ensemble, Columns]:
    check_size(
        2 * int(model.get_tree_leaf_counts().sum()),
        len(np.atleast_1d(model.get_scale_and_bias()[1])),
    )
    dump = export(model)
    scale, bias = dump["scale_and_bias"]
    splits: dict[int, dict[str, Any]] = {}
    nodes = (_symmetric if "oblivious_trees" in dump else _nested)(dump, splits)
    columns = Columns(dump)
    # Look-up tables by split index. Leaves have the index -1, and so get the last entry.
    column = np.full(max(splits, default=0) + 2, LEAF)
    border = np.zeros(len(column))
    for index, split in splits.items():
        column[index], border[index] = columns.of_split(split), split.get("border", 0.5)
    missing_left = columns.missing_left[column]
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
    return ensemble, columns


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
