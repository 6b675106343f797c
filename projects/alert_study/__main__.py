"""python -m projects.alert_study [tuning | held_out]"""

import sys
from collections.abc import Iterator
from typing import Any

import click
import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import mlflow_shapalign as shapalign
from projects import public_data
from projects.alert_study.cases import CASES, Split

_QUICK = {"n_repeats": 2, "background_size": 100, "n_jobs": 1, "time_limit": None}


def _models(regression: bool) -> dict[str, Any]:
    boosted = lightgbm.LGBMRegressor if regression else lightgbm.LGBMClassifier
    extreme = xgboost.XGBRegressor if regression else xgboost.XGBClassifier
    forest = RandomForestRegressor if regression else RandomForestClassifier
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    categories = make_column_selector(dtype_include="category")
    return {
        "LightGBM": boosted(n_estimators=50, num_leaves=15, n_jobs=1, verbose=-1),
        "XGBoost": extreme(n_estimators=30, max_depth=4, enable_categorical=True, n_jobs=1),
        "forest": make_pipeline(
            make_column_transformer((encoder, categories), remainder="passthrough"),
            forest(20, min_samples_leaf=3, max_features=0.5, random_state=0),
        ),
    }


def _trials(name: str) -> Iterator[dict[str, Any]]:
    X, y = public_data.load(name, 3000)
    if public_data.DATA_SETS[name].task == "regression":
        y = y.astype(float)
    for case, kind in CASES.items():
        rows: Split | None = case(X, y, np.random.default_rng(0))
        for library, model in _models(rows.is_regression).items() if rows else ():
            model.fit(rows.X_train, rows.y_train)
            found = shapalign.analyze(model, rows.X, rows.y, background=rows.background, **_QUICK)
            kinds = [alert.kind for alert in found.alerts]
            raised = kind in kinds if kind else bool(kinds)
            if raised != bool(kind):
                texts = [alert.text for alert in found.alerts]
                print(f"wrong: {name}, {library}, {case.__name__}: {texts}", file=sys.stderr)
            yield {"case": case.__name__, "kind": kind or "none", "raised": raised}


@click.command()
@click.argument("role", type=click.Choice(["tuning", "held_out"]), default="held_out")
def main(role: public_data.Role) -> None:
    """Print how many models raised the planted alert or, if they are healthy, any alert."""
    trials = pd.DataFrame([trial for name in public_data.names(role) for trial in _trials(name)])
    counts = trials.groupby(["kind", "case"], sort=False)["raised"].agg(raised="sum", of="size")
    planted = trials["kind"] != "none"
    print(counts.to_string())
    print(f"Planted faults found: {trials['raised'][planted].mean():.1%} of {planted.sum()}")
    print(f"False alerts: {trials['raised'][~planted].mean():.1%} of {(~planted).sum()}")


if __name__ == "__main__":
    main()
