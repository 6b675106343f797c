"""Healthy models and planted faults, for any table."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Split:
    X_train: pd.DataFrame
    y_train: pd.Series
    X: pd.DataFrame
    y: pd.Series
    background: pd.DataFrame | None

    @property
    def is_regression(self) -> bool:
        return self.y.dtype.kind == "f"


def split(X: pd.DataFrame, y: pd.Series) -> Split:
    train = len(X) * 2 // 3
    return Split(X[:train], y[:train], X[train:], y[train:], X[:train])


def _noise(y: pd.Series, correlation: float, rng: np.random.Generator) -> Any:
    return rng.normal(0, y.std() * np.sqrt(1 / correlation**2 - 1), len(y))


def noisy_copy(X: pd.DataFrame, y: pd.Series, rng: np.random.Generator) -> Split:
    return split(X.assign(planted=y + _noise(y, 0.99, rng)), y)


def two_noisy_copies(X: pd.DataFrame, y: pd.Series, rng: np.random.Generator) -> Split:
    copies = {name: y + _noise(y, 0.98, rng) for name in ("planted", "planted too")}
    return split(X.assign(**copies), y)


def four_rough_copies(X: pd.DataFrame, y: pd.Series, rng: np.random.Generator) -> Split:
    copies = {f"planted {number}": y + _noise(y, 0.95, rng) for number in range(4)}
    return split(X.assign(**copies), y)


def two_parts(X: pd.DataFrame, y: pd.Series, rng: np.random.Generator) -> Split | None:
    """Two columns that add up to the label."""
    if y.dtype.kind != "f":
        return None
    part = y * rng.uniform(0.2, 0.8, len(y))
    return split(X.assign(**{"planted": part, "planted too": y - part}), y)


def field_of_one_outcome(X: pd.DataFrame, y: pd.Series, rng: np.random.Generator) -> Split:
    """Set for half of the rows of the rarest class, or of the upper half of the labels."""
    if y.dtype.kind == "f":
        outcome = y > y.median()
    else:
        counts = y.value_counts()
        outcome = y == counts[counts >= 0.03 * len(y)].idxmin()
    is_set = outcome & (rng.random(len(y)) < 0.5)
    return split(X.assign(planted=np.where(is_set, rng.normal(size=len(y)), np.nan)), y)


def _customers(y: pd.Series, rng: np.random.Generator) -> tuple[Any, pd.Series]:
    """100 customers with random numbers, and labels that depend on the customer."""
    if y.dtype.kind == "f":
        customer = rng.integers(100, size=len(y))
        return customer, y + rng.normal(0, y.std() / 2, 100)[customer]
    similar = pd.qcut((y + _noise(y, 0.8, rng)).rank(method="first"), 100, labels=False)
    return rng.permutation(100)[similar], y


def named_id(X: pd.DataFrame, y: pd.Series, rng: np.random.Generator) -> Split:
    customer, y = _customers(y, rng)
    return split(X.assign(planted_id=1000 + 7 * customer), y)


def unnamed_id(X: pd.DataFrame, y: pd.Series, rng: np.random.Generator) -> Split:
    customer, y = _customers(y, rng)
    return split(X.assign(planted=customer), y)


def some_training_rows(X: pd.DataFrame, y: pd.Series, rng: np.random.Generator) -> Split:
    case = split(X, y)
    return replace(case, X=case.X_train[: len(case.X)], y=case.y_train[: len(case.X)])


def some_training_rows_alone(X: pd.DataFrame, y: pd.Series, rng: np.random.Generator) -> Split:
    return replace(some_training_rows(X, y, rng), background=None)


def training_rows_alone(X: pd.DataFrame, y: pd.Series, rng: np.random.Generator) -> Split:
    case = split(X, y)
    return replace(case, X=case.X_train, y=case.y_train, background=None)


def moved_input(X: pd.DataFrame, y: pd.Series, rng: np.random.Generator) -> Split:
    """A useful column that goes on rising after training, as a date does."""
    case = split(X.assign(planted=y + _noise(y, 0.6, rng)), y)
    moved = case.X["planted"] + np.ptp(case.X_train["planted"].to_numpy())
    return replace(case, X=case.X.assign(planted=moved))


def moved_input_alone(X: pd.DataFrame, y: pd.Series, rng: np.random.Generator) -> Split:
    return replace(moved_input(X, y, rng), background=None)


def log_labels(X: pd.DataFrame, y: pd.Series, rng: np.random.Generator) -> Split | None:
    case = split(X, y)
    return replace(case, y_train=np.log1p(case.y_train)) if case.is_regression else None


def other_units(X: pd.DataFrame, y: pd.Series, rng: np.random.Generator) -> Split | None:
    case = split(X, y)
    return replace(case, y_train=2.2 * case.y_train) if case.is_regression else None


def shuffled_labels(X: pd.DataFrame, y: pd.Series, rng: np.random.Generator) -> Split:
    case = split(X, y)
    return replace(case, y=case.y.sample(frac=1, random_state=rng))


def inverted_labels(X: pd.DataFrame, y: pd.Series, rng: np.random.Generator) -> Split | None:
    case = split(X, y)
    if case.is_regression:
        return replace(case, y_train=2 * y.mean() - case.y_train)
    return replace(case, y_train=1 - case.y_train) if y.max() == 1 else None


def healthy(X: pd.DataFrame, y: pd.Series, rng: np.random.Generator) -> Split:
    return split(X, y)


def healthy_without_background(X: pd.DataFrame, y: pd.Series, rng: np.random.Generator) -> Split:
    return replace(split(X, y), background=None)


def healthy_as_own_background(X: pd.DataFrame, y: pd.Series, rng: np.random.Generator) -> Split:
    case = split(X, y)
    return replace(case, background=case.X)


Case = Callable[[pd.DataFrame, pd.Series, np.random.Generator], Split | None]
# Each case, with the kind of alert that it should raise.
CASES: dict[Case, str | None] = {
    healthy: None,
    healthy_without_background: None,
    healthy_as_own_background: None,
    **dict.fromkeys((noisy_copy, two_noisy_copies, four_rough_copies), "leak"),
    **dict.fromkeys((two_parts, field_of_one_outcome), "leak"),
    **dict.fromkeys((named_id, unnamed_id), "id_column"),
    **dict.fromkeys(
        (some_training_rows, some_training_rows_alone, training_rows_alone), "training_rows"
    ),
    **dict.fromkeys((moved_input, moved_input_alone), "out_of_range"),
    **dict.fromkeys((log_labels, other_units), "label_scale"),
    **dict.fromkeys((shuffled_labels, inverted_labels), "no_skill"),
}
