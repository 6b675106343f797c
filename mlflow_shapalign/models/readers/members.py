"""Building a member from a library's trees, or a black box where they cannot be read."""

from collections.abc import Callable
from dataclasses import replace

from mlflow_shapalign.data import Floats
from mlflow_shapalign.errors import DataError, storable
from mlflow_shapalign.models.ensemble import mapped_outputs
from mlflow_shapalign.models.model import Member, Predict, Trees

MOST_NODES = 50_000_000
MOST_LEAF_VALUES = 250_000_000  # nodes x outputs per leaf: 2 GB


class NotTrees(Exception):
    """The trees cannot be read. The message ends the sentence "It is a black box, as ..."."""


def member_of(predict: Predict, read_trees: Callable[[], Trees]) -> Member:
    """A tree member, or a black box on the same scale where the trees cannot be read."""
    try:
        return Member(predict, read_trees())
    except NotTrees as reason:
        return Member(predict, why_black_box=str(reason))
    except DataError:
        raise
    except Exception as error:  # a later release of the library may change its format
        return Member(predict, why_black_box=f"its trees could not be read ({storable(error)})")


def check_size(nodes: int, values_per_node: int = 1) -> None:
    if nodes > MOST_NODES or nodes * values_per_node > MOST_LEAF_VALUES:
        raise NotTrees(
            f"its trees are too large to copy ({nodes:,} nodes, {values_per_node:,} values each)"
        )


def with_mapped_outputs(member: Member, matrix: Floats, shift: Floats | float = 0.0) -> Member:
    """The member whose outputs are `outputs @ matrix + shift`."""
    predict, trees = member.predict, member.trees
    if linear := member.linear:
        coefficients, offset = linear.coefficients @ matrix, linear.offset @ matrix + shift
        member = replace(member, linear=replace(linear, coefficients=coefficients, offset=offset))

    return replace(
        member,
        predict=lambda rows: predict(rows) @ matrix + shift,
        trees=trees and replace(trees, ensemble=mapped_outputs(trees.ensemble, matrix, shift)),
    )
