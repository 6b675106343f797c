"""What happens between two versions: a plain retrain, or a break in the training rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

_MANY_FEATURES = 100


@dataclass(frozen=True)
class Change:
    name: str
    X: pd.DataFrame
    y: pd.Series
    culprits: tuple[str, ...] = ()  # naming any of them first is right
    deeper: bool = False
    # What the break does to the hold-out, where it reaches that too.
    serve: Callable[[pd.DataFrame, pd.Series], pd.DataFrame] = field(default=lambda X, y: X)


def retrains(X: pd.DataFrame, y: pd.Series, used: int, seed: int) -> Iterator[Change]:
    """The baseline was trained on the first `used` of these rows. Each candidate has a new seed."""
    drawn = np.random.default_rng(seed).integers(used, size=used)
    yield Change("new seed", X[:used], y[:used])
    yield Change("bootstrap", X.iloc[drawn], y.iloc[drawn])
    yield Change("later window", X[-used:], y[-used:])
    yield Change("more rows", X, y)
    yield Change("deeper trees", X[:used], y[:used], deeper=True)


def breaks(
    X: pd.DataFrame, y: pd.Series, task: str, ranked: list[str], seed: int
) -> Iterator[Change]:
    """`ranked` has the baseline's features, the most important first."""
    rng = np.random.default_rng(seed)
    yield from _of_features(X, y, ranked, rng)
    yield from _of_labels(X, y, task, rng)
    yield from _leaks(X, y, ranked, seed)
    if len(ranked) >= _MANY_FEATURES:
        for share in (0.2, 0.5):
            some = tuple(rng.choice(ranked, int(share * len(ranked)), replace=False).tolist())
            yield Change("many features dead", X.assign(**dict.fromkeys(some, 0.0)), y, some)


def _of_features(
    X: pd.DataFrame, y: pd.Series, ranked: list[str], rng: np.random.Generator
) -> Iterator[Change]:
    def changed(name: str, **columns: object) -> Change:
        return Change(name, X.assign(**columns), y, tuple(columns))

    numbers = [name for name in ranked if X[name].dtype != "category"]
    for name in numbers[:3:2]:  # the first and the third
        column = X[name]
        yield changed("mirrored", **{name: column.quantile([0.05, 0.95]).sum() - column})
        yield changed("rescaled", **{name: 2.2 * column})
    yield changed("dead", **{ranked[0]: X[ranked[0]].dropna().array.take([0] * len(X))})
    yield changed("shuffled feature", **{ranked[1]: X[ranked[1]].array[rng.permutation(len(X))]})
    if len(numbers) > 1:
        first, second = numbers[:2]
        yield changed("swapped columns", **{first: X[second], second: X[first]})
    for name in [name for name in ranked if name not in numbers][:2]:
        a, b = X[name].value_counts().index[:2]
        yield changed(
            "swapped codes", **{name: X[name].mask(X[name] == a, b).mask(X[name] == b, a)}
        )


def _of_labels(
    X: pd.DataFrame, y: pd.Series, task: str, rng: np.random.Generator
) -> Iterator[Change]:
    some = rng.random(len(y)) < 0.3
    shuffled = pd.Series(rng.permutation(y.to_numpy()), y.index, name=y.name)
    yield Change("shuffled labels", X, shuffled)
    yield Change("partly shuffled labels", X, y.mask(some, shuffled))
    if task == "regression":
        yield Change("inverted labels", X, 2 * y.mean() - y)
        yield Change("shifted labels", X, y + 0.3 * y.std())
        yield Change("rescaled labels", X, 100 * y)
    else:
        yield Change("inverted labels", X, y.max() - y)
        yield Change("shifted labels", X, y.mask(some, y.value_counts().index[-1]))


def _leaks(X: pd.DataFrame, y: pd.Series, ranked: list[str], seed: int) -> Iterator[Change]:
    def leak(labels: pd.Series) -> pd.Series:
        return labels + np.random.default_rng([seed, len(labels)]).normal(
            0, 0.3 * y.std(), len(labels)
        )

    yield Change(
        "leak, also in the hold-out",
        X.assign(extra=leak(y)),
        y,
        ("extra",),
        serve=lambda rows, labels: rows.assign(extra=leak(labels)),
    )
    numbers = [name for name in ranked if X[name].dtype != "category"]
    name = numbers[len(numbers) // 2]
    # The column keeps its values, but they are dealt out in the order of the leak.
    leaking = np.sort(X[name].to_numpy())[leak(y).argsort().argsort()]
    yield Change("leak in training only", X.assign(**{name: leaking}), y, (name,))
