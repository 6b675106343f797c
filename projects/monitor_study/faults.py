"""What goes wrong between a data source and a model in production."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd


class Fault(NamedTuple):
    kind: str
    culprits: tuple[str, ...]
    X: pd.DataFrame


def faults(X: pd.DataFrame, ranked: list[str], seed: int) -> Iterator[Fault]:
    """Each fault in the two leading features that it can apply to."""
    rng = np.random.default_rng(seed)
    numeric = [name for name in ranked if X[name].dtype != "category"]
    categorical = [name for name in ranked if name not in numeric]

    def broken(kind: str, name: str, column: pd.Series) -> Fault:
        return Fault(kind, (name,), X.assign(**{name: column}))

    for name, factor in zip(numeric, (2.2, 0.001), strict=False):
        yield broken("other units", name, X[name] * factor)
    for name, renamed in zip(categorical, (slice(None), slice(1)), strict=False):
        common = X[name].value_counts().index[renamed]
        new = {category: f"{category} (new)" for category in common}
        yield broken("renamed categories", name, X[name].cat.rename_categories(new))
    for name, share in zip(ranked, (0.2, 0.5), strict=False):
        yield broken("gaps", name, X[name].mask(rng.random(len(X)) < share))
        usual = 0 if name in numeric else X[name].mode()[0]
        yield broken("dead column", name, pd.Series(usual, X.index, X[name].dtype))
    for name, other in zip(numeric[:2], numeric[2:], strict=False):
        yield Fault("swapped columns", (name, other), X.assign(**{name: X[other], other: X[name]}))
    yield broken("wrong join", ranked[0], X[ranked[0]].sample(frac=1, random_state=seed).array)
