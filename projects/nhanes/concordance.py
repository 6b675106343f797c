"""Harrell's C-statistic, with an interval."""

import numpy as np
import pandas as pd

_RESAMPLES = 1_000


def c_statistics(risks: dict[str, np.ndarray], years: np.ndarray, seed: int) -> pd.DataFrame:
    """Of the pairs in which one is known to have died first, the share where that one's risk is
    higher. Ties count half. `years` is negative for a survivor. The 95% intervals resample rows.
    """
    rows = len(years)
    died_first = (years[:, None] > 0) & (years[:, None] < np.abs(years))
    draws = np.random.default_rng(seed).multinomial(rows, [1 / rows] * rows, _RESAMPLES)
    weights = np.vstack([np.ones(rows), draws])  # the rows as they are, then the resamples

    def total(pairs: np.ndarray) -> np.ndarray:
        return (weights @ pairs * weights).sum(axis=1)

    comparable, table = total(died_first), []
    for model, risk in risks.items():
        scores = total(died_first * (1 + np.sign(risk[:, None] - risk)) / 2) / comparable
        table.append((model, scores[0], *np.quantile(scores[1:], [0.025, 0.975])))
    return pd.DataFrame(table, columns=["model", "c_statistic", "low", "high"])
