"""Train and analyse a baseline and its candidates. The gate is not run here."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import mlflow_shapalign as shapalign
from projects import public_data
from projects.gate_study.changes import Change, breaks, retrains
from projects.gate_study.models import fit, row_losses

# Simulated tables of many features of like size, by their role.
WIDE = {"wide_150": "tuning", "wide_300": "held_out", "wide_250": "fresh"}
_SETTINGS = {
    "n_repeats": 1,
    "background_size": 100,
    "n_jobs": 1,
    "time_limit": None,
}


@dataclass(frozen=True)
class Case:
    change: str
    is_retrain: bool
    culprits: tuple[str, ...]
    loss_ratio: float  # the candidate's loss over the baseline's, on both hold-outs together
    z: float  # of the paired difference in loss
    candidates: dict[str, shapalign.Analysis]  # on the "same" rows, and on "different" ones


def table_names(role: public_data.Role) -> list[str]:
    return [*public_data.names(role), *(name for name in WIDE if WIDE[name] == role)]


def load(name: str, most_rows: int) -> tuple[pd.DataFrame, pd.Series, str]:
    if name not in WIDE:
        return *public_data.load(name, most_rows), public_data.DATA_SETS[name].task
    features = int(name.removeprefix("wide_"))
    rng = np.random.default_rng(features)
    X = pd.DataFrame(rng.normal(size=(most_rows, features))).add_prefix("x")
    y = X @ rng.lognormal(0, 0.5, features) + rng.normal(0, 2, most_rows)
    return X, y.rename("y"), "regression"


def analyse_cases(
    name: str, library: str, most_rows: int, seed: int
) -> tuple[shapalign.Analysis, list[Case]]:
    """The baseline's analysis, and the cases. Half of the rows are two hold-outs."""
    X, y, task = load(name, most_rows)
    order = np.random.default_rng(seed).permutation(len(X))
    X, y, half = X.iloc[order], y.iloc[order], len(X) // 2
    used, middle = int(0.75 * half), half + half // 2
    hold_outs = {"same": slice(half, middle), "different": slice(middle, None)}
    # Teams differ in this, so about half of the baselines have their training rows as background.
    gives_background = zlib.crc32(f"{name} {library}".encode()) % 2

    def train(change: Change, model_seed: int, *rows: str) -> tuple[dict[str, Any], np.ndarray]:
        model = fit(library, task, change.X, change.y, model_seed, change.deeper)
        served, background = change.serve(X, y), change.X if gives_background else None
        analyses = {
            which: shapalign.analyze(
                model,
                served[hold_outs[which]],
                y[hold_outs[which]],
                background=background,
                **_SETTINGS,
            )
            for which in rows
        }
        return analyses, row_losses(model, task, served[half:], y[half:])

    analyses, before = train(Change("baseline", X[:used], y[:used]), seed, "same")
    baseline = analyses["same"]
    ranked = list(baseline.importance["interventional"].sort_values(ascending=False).index)
    plain = list(retrains(X[:half], y[:half], used, seed))
    cases = []
    for number, change in enumerate([*plain, *breaks(X[:used], y[:used], task, ranked, seed)]):
        candidates, after = train(change, seed + 1 + number, *hold_outs)
        rise = after - before
        z = rise.mean() / (rise.std() or 1) * np.sqrt(len(rise))
        ratio = after.mean() / before.mean()
        cases.append(Case(change.name, number < len(plain), change.culprits, ratio, z, candidates))
    return baseline, cases
