"""python -m projects.segment_study [tuning | held_out]"""

from collections.abc import Iterator
from typing import Any

import click
import lightgbm
import numpy as np
import pandas as pd

import mlflow_shapalign as shapalign
from projects import public_data

_QUICK = {"n_repeats": 1, "background_size": 30, "n_jobs": 1, "time_limit": None}
_TRAIN = 1000  # rows; as many again are the hold-out, where the table has them
_PLANTED_SHARE = 0.2
_RANDOM_TRIALS = 4


def _segments(X: pd.DataFrame, y: pd.Series, model: Any, *columns: str) -> pd.DataFrame:
    found = shapalign.analyze(model, X, y, segments=columns, **_QUICK).segments
    return found.set_index("level")


def _trials(name: str) -> Iterator[tuple[str, bool]]:
    X, y = public_data.load(name, 2 * _TRAIN)
    rng, half = np.random.default_rng(0), len(X) // 2
    is_regression = public_data.DATA_SETS[name].task == "regression"
    booster = lightgbm.LGBMRegressor if is_regression else lightgbm.LGBMClassifier

    def fit(rows: pd.DataFrame) -> Any:
        model = booster(n_estimators=40, num_leaves=8, n_jobs=1, verbose=-1)
        return model.fit(rows[:half], y[:half])

    model, rows, labels = fit(X), X[half:], y[half:]
    count = len(rows)
    for _ in range(_RANDOM_TRIALS):
        random = {
            "random flag": rng.random(count) < 0.2,
            "random text": rng.zipf(1.3, count).clip(max=40).astype(str),
            "random number": rng.random(count),
        }
        found = _segments(rows.assign(**random), labels, model, *random)
        yield "random: any finding", found[["served", "leans_on"]].notna().any(axis=None)

    is_planted = rng.random(len(X)) < _PLANTED_SHARE
    inside = is_planted[half:]
    mixed = labels.copy()
    mixed[inside] = rng.permutation(labels[inside])
    found = _segments(rows.assign(planted=inside), mixed, model, "planted")
    yield "labels mixed up: worse", found.loc["True", "served"] == "worse"

    # Rows are picked by their predictions alone, so the model is as right there as anywhere.
    predicted = model.predict(rows) if is_regression else model.predict_proba(rows)[:, -1]
    picked = rng.random(count) < 2 * _PLANTED_SHARE * pd.Series(predicted).rank(pct=True) ** 2
    served = _segments(rows.assign(planted=picked.to_numpy()), labels, model, "planted")["served"]
    yield "other base rate: worse", served.eq("worse").any()
    yield "other base rate: harder", served.eq("harder").any()

    # A hint at the label that only the planted rows have.
    hint = np.where(is_planted, y + rng.normal(0, y.std() / 3, len(y)), np.nan)
    hinted = X.assign(hint=hint)
    found = _segments(hinted[half:].assign(planted=inside), labels, fit(hinted), "planted")
    yield "a feature of its own: named", found.loc["True", "leans_on"] == "hint"


@click.command()
@click.argument("role", type=click.Choice(["tuning", "held_out"]), default="held_out")
def main(role: public_data.Role) -> None:
    """Print how many analyses had each finding."""
    trials = [trial for name in public_data.names(role) for trial in _trials(name)]
    table = pd.DataFrame(trials, columns=["case", "found"])
    print(table.groupby("case", sort=False)["found"].agg(found="sum", of="size").to_string())


if __name__ == "__main__":
    main()
