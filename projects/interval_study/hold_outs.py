"""Hold-outs drawn from a public table: of independent rows, or panels of customers."""

from collections.abc import Callable

import numpy as np
import pandas as pd

Sample = tuple[pd.DataFrame, pd.Series]
HOLD_OUT_ROWS, POPULATION_ROWS = 1000, 100_000
ROWS_PER_CUSTOMER = 10
_REDRAWN = 0.5  # of the columns; the others stay the same in all of a customer's rows


def independent(X: pd.DataFrame, y: pd.Series, rows: int, rng: np.random.Generator) -> Sample:
    """A hold-out is at most a tenth of the table and repeats no row. A population repeats all."""
    is_population = rows == POPULATION_ROWS
    size = rows if is_population else min(rows, len(X) // 10)
    drawn = rng.choice(len(X), size, replace=is_population)
    return X.iloc[drawn].reset_index(drop=True), y.iloc[drawn].reset_index(drop=True)


def panel(X: pd.DataFrame, y: pd.Series, rows: int, rng: np.random.Generator) -> Sample:
    """Each customer is a row of the table, with its label, whose last columns vary over time."""
    customers = rng.integers(len(X), size=rows // ROWS_PER_CUSTOMER).repeat(ROWS_PER_CUSTOMER)
    sample = X.iloc[customers].reset_index(drop=True)
    varying = X.columns[int((1 - _REDRAWN) * X.shape[1]) :]
    sample[varying] = X[varying].sample(rows, replace=True, random_state=rng, ignore_index=True)
    return sample, y.iloc[customers].reset_index(drop=True)


def shuffled_panel(X: pd.DataFrame, y: pd.Series, rows: int, rng: np.random.Generator) -> Sample:
    sample, labels = panel(X, y, rows, rng)
    order = rng.permutation(rows)
    return sample.iloc[order], labels.iloc[order]


def named_panel(X: pd.DataFrame, y: pd.Series, rows: int, rng: np.random.Generator) -> Sample:
    sample, labels = shuffled_panel(X, y, rows, rng)
    return sample.assign(customer=sample.index // ROWS_PER_CUSTOMER), labels


Layout = Callable[[pd.DataFrame, pd.Series, int, np.random.Generator], Sample]
# Each layout, with the one that gives its population.
LAYOUTS: dict[Layout, Layout] = {
    independent: independent,
    panel: panel,
    shuffled_panel: panel,
    named_panel: panel,
}
