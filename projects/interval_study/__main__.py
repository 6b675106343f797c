"""python -m projects.interval_study [tuning | held_out]"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import click
import lightgbm
import numpy as np
import pandas as pd

import mlflow_shapalign as shapalign
from projects import public_data
from projects.interval_study.hold_outs import HOLD_OUT_ROWS, LAYOUTS, POPULATION_ROWS, Layout

_METHODS = ("permutation", "tree_path_dependent", "interventional")
_BACKGROUND_ROWS = 100
_LEADING = 5
_COMMON = {"n_jobs": 1, "time_limit": None}


def _trials(name: str, repeats: int) -> Iterator[dict[str, Any]]:
    X, y = public_data.load(name, 20_000)
    is_regression = public_data.DATA_SETS[name].task == "regression"
    boosted = lightgbm.LGBMRegressor if is_regression else lightgbm.LGBMClassifier
    train, rng = min(len(X) // 2, 2000), np.random.default_rng(0)
    model = boosted(n_estimators=30, num_leaves=8, n_jobs=1, verbose=-1).fit(X[:train], y[:train])
    X, y = X[train:], y[train:]

    @cache
    def population(layout: Layout) -> tuple[pd.DataFrame, pd.Series]:
        return layout(X, y, POPULATION_ROWS, rng)

    @cache
    def truth(layout: Layout, metric: str | None) -> pd.DataFrame:
        rows, labels = population(layout)
        settings = {"background_size": 10_000, "sample_sizes": [len(rows)], "max_rows": None}
        found = shapalign.analyze(
            model, rows, labels, n_repeats=2, metric=metric, **settings, **_COMMON
        )
        return found.importance.head(_LEADING)

    for layout, source in LAYOUTS.items():
        for repeat in range(repeats):
            rows, labels = layout(X, y, HOLD_OUT_ROWS, rng)
            is_given = repeat % 2
            found = shapalign.analyze(
                model,
                rows,
                labels,
                background=population(source)[0].sample(_BACKGROUND_ROWS, random_state=rng)
                if is_given
                else None,
                cluster="customer" if "customer" in rows else None,
                **_COMMON,
            )
            # The population may be recalibrated for PFI where a small sample of it is not.
            true = truth(source, "neg_log_loss" if found.scope.metric == "neg_log_loss" else None)
            own = found.importance.loc[true.index]
            yield {
                "table": name,
                "rows": layout.__name__,
                "background": "given" if is_given else "own",
                "clustered": found.scope.clusters is not None,
            } | {m: true[m].between(own[f"{m}_low"], own[f"{m}_high"]).mean() for m in _METHODS}


@click.command()
@click.argument("role", type=click.Choice(["tuning", "held_out"]), default="held_out")
@click.option("--repeats", default=12, help="Hold-outs per table and layout.")
def main(role: public_data.Role, repeats: int) -> None:
    """Print the coverage of the leading features' intervals, and how often rows were clustered."""
    trials = pd.DataFrame([t for name in public_data.names(role) for t in _trials(name, repeats)])
    for keys in (["table", "rows"], ["rows", "background"]):
        shares = trials.groupby(keys, sort=False).mean(numeric_only=True)
        print(shares.to_string(float_format="{:.0%}".format), end="\n\n")


if __name__ == "__main__":
    main()
