"""LightGBM's text format, parsed one field of all trees at a time."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pydantic_core import from_json

from mlflow_shapalign.data import Floats, Indices, blocks
from mlflow_shapalign.models.ensemble import LEAF, Ensemble, spans, starts
from mlflow_shapalign.models.readers.members import NotTrees, check_size

ZERO_BAND = float(np.float32(1e-35))  # LightGBM reads anything up to this size as zero
_CATEGORICAL, _DEFAULT_LEFT = 1, 2  # bits of decision_type; the next two are the missing type
_NO_MISSING, _ZERO_MISSING, _NAN_MISSING = range(3)
# A tree's lines, in their order. Only a tree with categorical splits has the two that start cat_.
_TREE = re.compile(
    "\nnum_leaves=(?P<num_leaves>.*)"
    + "".join(
        f"(?:\n{field}=(?P<{field}>.*)){'?' * field.startswith('cat_')}"
        for field in (
            "num_cat", "split_feature", "split_gain", "threshold", "decision_type", "left_child",
            "right_child", "leaf_value", "leaf_weight", "leaf_count", "internal_value",
            "internal_weight", "internal_count", "cat_boundaries", "cat_threshold", "is_linear",
        )
    )
)  # fmt: skip
# LightGBM writes a text of over 1 MiB twice, the first time only to learn its length.
_PIECE_BYTES = 950_000
_BYTES_PER_TREE, _BYTES_PER_LEAF = 300, 115
_MOST_FEATURES_FOR_PIECES = 2000  # each piece repeats their names and ranges


@dataclass(frozen=True)
class Dump:
    header: dict[str, str]
    trees: dict[str, tuple[str, ...]]  # each field of every tree
    declared_categorical: list[int]
    averages: bool

    @classmethod
    def of(cls, pieces: list[str]) -> "Dump":
        """From the texts of consecutive runs of the trees."""
        head, footer = pieces[0].partition("\nTree=")[0], pieces[0].rpartition("\nend of trees")[2]
        header = dict(line.split("=", 1) for line in head.split("\n") if "=" in line)
        by_tree = (tree for text in pieces for tree in _TREE.findall(text))
        trees = dict(zip(_TREE.groupindex, zip(*by_tree, strict=True), strict=True))
        declared = re.search(r"^\[categorical_feature: ([\d,]+)\]$", footer, re.MULTILINE)
        columns = {int(column) for column in declared[1].split(",")} if declared else set()
        ranges = enumerate(header["feature_infos"].split(" "))
        columns |= {column for column, seen in ranges if seen != "none" and seen[0] != "["}
        return cls(header, trees, sorted(columns), "\naverage_output\n" in head)

    @cached_property
    def contents(self) -> tuple[Ensemble, Indices, Indices]:
        return read_ensemble(self)

    @property
    def outputs(self) -> int:
        return int(self.header["num_tree_per_iteration"])

    @property
    def divisor(self) -> int:
        """What to divide the raw score by: in `rf` mode it is the sum, but predictions average."""
        return len(self.trees["num_leaves"]) // self.outputs if self.averages else 1

    def integers(self, field: str) -> Indices:
        return np.fromstring(self._joined(field), dtype=np.int64, sep=" ")

    def floats(self, field: str) -> Floats:
        """Parsed as JSON, which is as exact as numpy's parser and four times as fast."""
        listed = self._joined(field).replace(" ", ",").replace("inf", "Infinity")
        return np.array(from_json(f"[{listed}]"), dtype=np.float64)

    def _joined(self, field: str) -> str:
        return " ".join(filter(None, self.trees[field]))


def booster_of(fitted: Any) -> Any:
    return fitted if hasattr(fitted, "model_to_string") else fitted.booster_


def exported(booster: Any) -> list[str]:
    """The text of the trees that the booster predicts with, in pieces."""
    rounds = booster.current_iteration()
    if booster.best_iteration > 0:
        rounds = min(rounds, booster.best_iteration)
    if not rounds or booster.num_feature() > _MOST_FEATURES_FOR_PIECES:
        return [booster.model_to_string()]
    per_tree = _BYTES_PER_TREE + _BYTES_PER_LEAF * int(booster.params.get("num_leaves") or 31)
    size = _PIECE_BYTES // (per_tree * booster.num_model_per_iteration())
    return [booster.model_to_string(s.stop - s.start, s.start) for s in blocks(rounds, size)]


def read_ensemble(dump: Dump) -> tuple[Ensemble, Indices, Indices]:
    """The ensemble, the columns in which zero means missing, and those that hold categories."""
    if dump.integers("is_linear").any():
        raise NotTrees("its leaves hold linear models (linear_tree)")
    leaves = dump.integers("num_leaves")
    splits, sizes = leaves - 1, 2 * leaves - 1
    count = int(sizes.sum())
    check_size(count)
    root = starts(sizes)
    at_split, at_leaf = spans(root, splits), spans(root + splits, leaves)

    def by_node(of_splits: Any, of_leaves: Any) -> Any:
        nodes = np.empty(count, dtype=np.result_type(of_splits, of_leaves))
        nodes[at_split], nodes[at_leaf] = of_splits, of_leaves
        return nodes

    def children(field: str) -> Indices:
        child = dump.integers(field)
        return by_node(np.where(child < 0, np.repeat(splits, splits) + ~child, child), 0)

    column, threshold = dump.integers("split_feature"), dump.floats("threshold")
    decision = dump.integers("decision_type")
    categorical = decision & _CATEGORICAL > 0
    missing = np.where(categorical, _NO_MISSING, decision >> 2 & 3)
    zero_is_missing = np.unique(column[missing == _ZERO_MISSING])
    if np.isin(column[missing == _NAN_MISSING], zero_is_missing).any():
        raise NotTrees("only some of its trees were trained with zero_as_missing")
    missing_left = np.where(missing == _NO_MISSING, threshold >= 0, decision & _DEFAULT_LEFT > 0)
    beside_zero = np.where(threshold < 0, np.nextafter(-ZERO_BAND, -1), ZERO_BAND)
    ensemble = Ensemble(
        root=root,
        first_output=np.arange(len(root)) % dump.outputs,
        offset=np.zeros(dump.outputs),
        column=by_node(column, LEAF),
        left=children("left_child"),
        right=children("right_child"),
        threshold=by_node(np.where(abs(threshold) <= ZERO_BAND, beside_zero, threshold), 0),
        missing_left=by_node(missing_left & ~categorical, False),
        cover=by_node(dump.integers("internal_count"), _leaf_counts(dump)).astype(np.float64),
        value=by_node(0, dump.floats("leaf_value") / dump.divisor)[:, None],
        **_category_sets(dump, count, at_split[categorical], threshold[categorical]),
    )
    return ensemble, zero_is_missing, np.unique(column[categorical])


def _leaf_counts(dump: Dump) -> Indices:
    # Some releases write no count for the leaf of a one-leaf tree.
    text = " ".join([counts or "1" for counts in dump.trees["leaf_count"]])
    return np.fromstring(text, dtype=np.int64, sep=" ")


def _category_sets(dump: Dump, nodes: int, at: Indices, set_in_tree: Any) -> dict[str, Any]:
    """A categorical split's threshold holds the index of its set within the tree."""
    if not len(at):
        return {}
    sets = dump.integers("num_cat")
    sets = sets[sets > 0]
    steps = np.diff(dump.integers("cat_boundaries"))
    lengths = steps[steps > 0]  # each tree's boundaries restart at 0, which gives no set
    chosen = np.repeat(starts(sets), sets) + set_in_tree.astype(np.int64)
    sizes = np.zeros(nodes, np.int64)
    sizes[at] = lengths[chosen]
    words = dump.integers("cat_threshold")[spans(starts(lengths)[chosen], lengths[chosen])]
    return {
        "category_bounds": np.append(0, np.cumsum(sizes)),
        "category_words": words.astype(np.uint32),
    }
