"""The one form that every library's trees are read into."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlflow_shapalign.data import Floats, Indices

LEAF = -1


@dataclass(frozen=True)
class Ensemble:
    """A sum of binary trees, as flat arrays over the nodes of all trees.

    The output is `offset` plus, for each tree, the `value` of the leaf that the row reaches, added
    to the outputs from the tree's `first_output` on. Averages and weights are part of `value`.

    There is one split rule, over float64 columns. Readers bend their library's rule to it:
    NaN goes left if `missing_left`. Otherwise a numeric split sends x left if x <= `threshold`,
    and a categorical split sends x left if x >= 0 and bit int(x) of the node's set is on.
    """

    root: Indices  # (trees,) ascending; a tree's nodes lie together, its root first
    first_output: Indices  # (trees,)
    offset: Floats  # (outputs,)
    column: Indices  # (nodes,) LEAF at a leaf
    left: Indices  # (nodes,) counted from the tree's root; ignored at a leaf
    right: Indices
    threshold: Floats
    missing_left: NDArray[np.bool_]
    cover: Floats  # (nodes,) training weight; only the ratio between siblings counts
    value: Floats  # (nodes, outputs per leaf); ignored at a split
    # Node n's set is category_words[category_bounds[n]:category_bounds[n + 1]], lowest bit first.
    # A node without words is numeric. None: no categorical splits.
    category_bounds: Indices | None = None
    category_words: NDArray[np.uint32] | None = None


def single_output(ensemble: Ensemble, weights: Sequence[float]) -> Ensemble:
    """The ensemble of one weighted sum of the outputs, such as the second minus the first."""
    sizes = np.diff(ensemble.root, append=len(ensemble.column))
    outputs = np.repeat(ensemble.first_output, sizes)[:, None] + np.arange(ensemble.value.shape[1])
    return replace(
        ensemble,
        first_output=np.zeros_like(ensemble.first_output),
        offset=np.array([ensemble.offset @ weights]),
        value=(ensemble.value * np.asarray(weights)[outputs]).sum(axis=1, keepdims=True),
    )


def starts(sizes: Indices) -> Indices:
    """Where each of several runs begins when they are laid end to end."""
    return np.cumsum(sizes) - sizes


def spans(first: Indices, sizes: Indices) -> Indices:
    """The positions in all of these runs, one run after another."""
    return np.repeat(first - starts(sizes), sizes) + np.arange(np.sum(sizes))


def category_sets(nodes: int, node: Indices, category: Indices) -> dict[str, Any]:
    """The category fields of an ensemble in which `category[i]` goes left at `node[i]`."""
    if not len(node):
        return {}
    sizes = np.zeros(nodes, np.int64)
    np.maximum.at(sizes, node, category // 32 + 1)
    bounds = np.append(0, np.cumsum(sizes))
    words = np.zeros(bounds[-1], np.uint32)
    np.bitwise_or.at(words, bounds[node] + category // 32, (1 << category % 32).astype(np.uint32))
    return {"category_bounds": bounds, "category_words": words}


def float32_threshold(threshold: NDArray[np.floating], *, strict: bool = False) -> Floats:
    """The t for which `x <= t` says `float32(x) <= threshold`, or `<` if strict.

    Moving the thresholds once spares rounding every row.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        nearest = threshold.astype(np.float32)
        passes = nearest < threshold if strict else nearest <= threshold
        last = np.where(passes, nearest, np.nextafter(nearest, np.float32(-np.inf)))
        following = np.nextafter(last, np.float32(np.inf))
        # Rounding turns to infinity as if there were one more float32, at 2**128.
        edges = np.clip(np.array([last, following], np.float64), -(2.0**128), 2.0**128)
        halfway = edges.mean(axis=0)
        bent = np.where(halfway.astype(np.float32) == last, halfway, np.nextafter(halfway, -np.inf))
    return np.where(last == np.inf, np.inf, bent)
