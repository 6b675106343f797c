"""Three groups of noisy copies of three prototypes, and what a decision tree makes of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier
from tqdm import trange

import mlflow_shapalign as shapalign

GROUPS = ("G1", "G2", "R")
G1_SIZES = (1, 10, 100, 190, 199)
NOISE_LEVELS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7)
_ROWS, _TRAINING_ROWS = 100, 50
_SIGNAL_FEATURES, _R_SIZE = 200, 50
# The paper writes N(0, 0.1) and N(0, 0.5), and does not say what the second figure is.
EXPONENT_OF_READING = {"sd": 1.0, "variance": 0.5}


@dataclass(frozen=True)
class World:
    """The prototypes U, V and W (columns), and the labels that follow from U and V."""

    prototypes: np.ndarray
    labels: np.ndarray
    copy_sd: float

    @classmethod
    def draw(cls, rng: np.random.Generator, reading: str) -> Self:
        sd, copy_sd = np.power([0.1, 0.5], EXPONENT_OF_READING[reading])
        prototypes = rng.normal(rng.integers(2, size=(_ROWS, 3)), sd)
        signal = prototypes @ [5, 4, 0]
        return cls(prototypes, signal - signal.mean() + rng.normal(0, sd, _ROWS) > 0, copy_sd)

    def copies(self, rng: np.random.Generator, sizes: Sequence[int], noise: float) -> np.ndarray:
        """Each copy has noise on its own share `noise` of the rows."""
        clean = np.repeat(self.prototypes, sizes, axis=1)
        noisy = np.broadcast_to(np.arange(_ROWS)[:, None] < round(noise * _ROWS), clean.shape)
        return clean + rng.permuted(noisy, axis=0) * rng.normal(0, self.copy_sd, clean.shape)


def simulate(runs: int, reading: str, seed: int) -> pd.DataFrame:
    """One row per run, cell and group. A run's cells share a world, so differences are paired."""
    rows = (
        row
        for run in trange(runs, desc="Runs", disable=None)
        for row in _run(run, np.random.default_rng([seed, run]), reading)
    )
    return pd.DataFrame(rows)


def _run(run: int, rng: np.random.Generator, reading: str) -> Iterator[dict[str, Any]]:
    world = World.draw(rng, reading)
    prototype = measure(world.prototypes, world.labels, (1, 1, 1), rng)["summed"]
    for g1_size, noise in product(G1_SIZES, NOISE_LEVELS):
        sizes = (g1_size, _SIGNAL_FEATURES - g1_size, _R_SIZE)
        found = measure(world.copies(rng, sizes, noise), world.labels, sizes, rng)
        found["prototype"] = prototype
        for place, group in enumerate(GROUPS):
            cell = {"run": run, "g1_size": g1_size, "noise": noise, "group": group}
            yield cell | {name: values[place] for name, values in found.items()}


def measure(
    X: np.ndarray, y: np.ndarray, sizes: Sequence[int], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Per group: summed SHAP, the exact group value, and whether the tree splits on it first."""
    train, test = X[:_TRAINING_ROWS], X[_TRAINING_ROWS:]
    tree = DecisionTreeClassifier(random_state=rng.integers(2**31)).fit(train, y[:_TRAINING_ROWS])
    member = np.repeat(np.eye(len(sizes), dtype=bool), sizes, axis=0)  # (features, groups)
    single = shapalign.explain(tree, test, background=train, n_jobs=1)
    names = np.array(single.feature_names)
    groups = {group: names[member[:, place]].tolist() for place, group in enumerate(GROUPS)}
    joint = shapalign.explain(tree, test, background=train, groups=groups, n_jobs=1)
    exact = pd.DataFrame(joint.values, columns=joint.feature_names)[list(GROUPS)]
    return {
        "summed": np.abs(single.values @ member).mean(axis=0),
        "exact": exact.abs().mean().to_numpy(),
        "first_split": member[tree.tree_.feature[0]].astype(float),
    }
