"""Functions between scales, and how attributions are carried through them."""

from typing import Protocol

from mlflow_shapalign.data import Floats


class Link(Protocol):
    def __call__(self, outputs: Floats) -> Floats:
        """Map (..., outputs) to the same shape."""

    def carry(self, values: Floats, base: Floats) -> Floats:
        """Carry values (rows, players, outputs) along the straight line from base (rows, outputs).

        The result adds up to `link(base + values.sum(1)) - link(base)`.
        """


class Identity:
    def __call__(self, outputs: Floats) -> Floats:
        return outputs

    def carry(self, values: Floats, base: Floats) -> Floats:
        return values


IDENTITY: Link = Identity()
