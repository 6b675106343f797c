"""The one form that every library's trees are read into."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlflow_shapalign.data import Floats, Indices

LEAF = -1
_NODE_FIELDS = ("threshold", "missing_left", "cover", "value")  # these hold no index


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A sum of binary trees, as flat arrays over the nodes of all trees.

    The output is `offset` plus, for each tree, the `value` of the leaf that the row reaches, added
    to the outputs from the tree's `first_output` on. Averages and weights are part of `value`.

    There is one split rule, over float64 columns. Readers convert their library's rule to it:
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
    is_forest: bool = False  # the trees were grown alike, each without regard to the others


def mapped_outputs(ensemble: Ensemble, matrix: Floats, shift: Floats | float = 0.0) -> Ensemble:
    """The ensemble of `outputs @ matrix + shift`."""
    offset = ensemble.offset @ matrix + shift
    sizes = np.diff(ensemble.root, append=len(ensemble.column))
    if ensemble.value.shape[1] == 1 and ((matrix != 0).sum(axis=1) <= 1).all():
        factor = np.repeat(matrix.sum(axis=1)[ensemble.first_output], sizes)
        first_output = np.abs(matrix).argmax(axis=1)[ensemble.first_output]
        value = ensemble.value * factor[:, None]
        return replace(ensemble, first_output=first_output, offset=offset, value=value)
    if ensemble.value.shape[1] != len(matrix):
        raise ValueError("one output of the trees cannot feed several")
    return replace(ensemble, offset=offset, value=ensemble.value @ matrix)


def side_by_side(ensembles: Sequence[Ensemble], first_columns: Sequence[int]) -> Ensemble:
    """Ensembles of one output each, as the outputs of one. Each reads from its first column on."""

    def joined(field: str) -> Any:
        return np.concatenate([getattr(ensemble, field) for ensemble in ensembles])

    nodes = np.array([len(ensemble.column) for ensemble in ensembles])
    trees = [len(ensemble.root) for ensemble in ensembles]
    column = joined("column")
    words = [e.category_words for e in ensembles if e.category_words is not None]
    return Ensemble(
        root=joined("root") + np.repeat(starts(nodes), trees),
        first_output=np.repeat(np.arange(len(ensembles)), trees),
        column=np.where(column == LEAF, LEAF, column + np.repeat(first_columns, nodes)),
        category_bounds=np.cumsum(np.concatenate([[0], *map(_set_sizes, ensembles)])),
        category_words=np.concatenate([np.zeros(0, np.uint32), *words]),
        **{field: joined(field) for field in ("offset", "left", "right", *_NODE_FIELDS)},
    )


def without_nodes(ensemble: Ensemble, dropped: NDArray[np.bool_]) -> Ensemble:
    """Drop these nodes, which must be leaves that no split leads to."""
    if not dropped.any():
        return ensemble
    kept, place = ~dropped, np.cumsum(~dropped) - 1
    root = np.repeat(ensemble.root, np.diff(ensemble.root, append=len(kept)))

    def moved(child: Indices) -> Indices:
        return (place[root + np.where(ensemble.column == LEAF, 0, child)] - place[root])[kept]

    return Ensemble(
        root=place[ensemble.root],
        first_output=ensemble.first_output,
        offset=ensemble.offset,
        left=moved(ensemble.left),
        right=moved(ensemble.right),
        category_bounds=np.append(0, np.cumsum(_set_sizes(ensemble))[kept]),
        category_words=np.zeros(0, np.uint32)
        if ensemble.category_words is None
        else ensemble.category_words,
        **{field: getattr(ensemble, field)[kept] for field in ("column", *_NODE_FIELDS)},
    )


def some_trees(ensemble: Ensemble, kept: NDArray[np.bool_]) -> Ensemble:
    """The ensemble of the trees for which `kept` is true, with the same offset."""
    sizes, set_sizes = np.diff(ensemble.root, append=len(ensemble.column)), _set_sizes(ensemble)
    nodes, words = np.repeat(kept, sizes), ensemble.category_words
    return Ensemble(
        root=starts(sizes[kept]),
        first_output=ensemble.first_output[kept],
        offset=ensemble.offset,
        category_bounds=np.append(0, np.cumsum(set_sizes[nodes])),
        category_words=None if words is None else words[np.repeat(nodes, set_sizes)],
        **{
            field: getattr(ensemble, field)[nodes]
            for field in ("column", "left", "right", *_NODE_FIELDS)
        },
    )


def _set_sizes(ensemble: Ensemble) -> Indices:
    bounds = ensemble.category_bounds
    return np.zeros(len(ensemble.column), np.intp) if bounds is None else np.diff(bounds)


def starts(sizes: Indices) -> Indices:
    """The first position of each run, when runs of these sizes are laid end to end."""
    return np.cumsum(sizes) - sizes


def spans(first: Indices, sizes: Indices) -> Indices:
    """`range(first[i], first[i] + sizes[i])` for every i, concatenated."""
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
    """The t such that `x <= t` exactly when `float32(x) <= threshold`, or `<` if strict.

    Libraries round each value to float32 first. Moving the thresholds instead is cheaper.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        nearest = threshold.astype(np.float32)
        passes = nearest < threshold if strict else nearest <= threshold
        last = np.where(passes, nearest, np.nextafter(nearest, np.float32(-np.inf)))
        following = np.nextafter(last, np.float32(np.inf))
        # A value rounds up to infinity as if that were the float32 2**128.
        edges = np.clip(np.array([last, following], np.float64), -(2.0**128), 2.0**128)
        halfway = edges.mean(axis=0)
        moved = np.where(
            halfway.astype(np.float32) == last, halfway, np.nextafter(halfway, -np.inf)
        )
    return np.where(last == np.inf, np.inf, moved)
