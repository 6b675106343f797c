"""Means over runs, with bootstrapped 95% intervals."""

import numpy as np
import pandas as pd

METHODS = ("summed", "exact")
_CELL = ["g1_size", "noise"]
_RESAMPLES = 2_000


def importance(runs: pd.DataFrame, seed: int) -> pd.DataFrame:
    """The numbers behind the paper's figure 4."""
    measured = [*METHODS, "prototype", "first_split"]
    return _over_runs(runs.set_index(["run", *_CELL, "group"])[measured], seed)


def distortion(runs: pd.DataFrame, seed: int) -> pd.DataFrame:
    """G1's importance minus its prototype's, and how much the exact value changes that."""
    g1 = runs[runs["group"] == "G1"].set_index(["run", *_CELL])
    off = g1[list(METHODS)].sub(g1["prototype"], axis=0)
    return _over_runs(off.assign(exact_minus_summed=g1["exact"] - g1["summed"]), seed)


def lead(runs: pd.DataFrame, seed: int) -> pd.DataFrame:
    """G1's importance minus G2's. The paper finds it positive in every cell."""
    by_group = runs.set_index(["group", "run", *_CELL])[list(METHODS)]
    return _over_runs(by_group.loc["G1"] - by_group.loc["G2"], seed)


def _over_runs(values: pd.DataFrame, seed: int) -> pd.DataFrame:
    columns: dict[str, pd.Series | np.ndarray] = {}
    for name, column in values.items():
        cells = column.unstack("run")
        runs = cells.shape[1]
        counts = np.random.default_rng(seed).multinomial(runs, [1 / runs] * runs, _RESAMPLES)
        low, high = np.quantile(counts @ cells.to_numpy().T / runs, [0.025, 0.975], axis=0)
        columns |= {name: cells.mean(axis=1), f"{name}_low": low, f"{name}_high": high}
    return pd.DataFrame(columns).reset_index()
