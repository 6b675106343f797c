"""`python -m projects.monitor_study`."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import click
import mlflow
import numpy as np
import pandas as pd

import mlflow_shapalign as shapalign
from projects import public_data, record
from projects.gate_study.models import LIBRARIES, fit, row_losses
from projects.monitor_study import seasons
from projects.monitor_study.faults import faults

_HEALTHY_BATCHES = 4
_HARM, _HARM_ERRORS = 1.05, 2  # the loss rises by 5%, and by two standard errors


@click.command(context_settings={"show_default": True})
@public_data.role_option
@record.seed_option
def main(role: public_data.Role, seed: int) -> None:
    """How often does a healthy batch raise an alarm, and how often is a fault caught and named?"""
    with record.study("monitor_study"):
        record.table("seasons", "Electricity demand by season", pd.DataFrame(by_season(seed)))
        found = []
        for name, library in product(public_data.names(role), LIBRARIES):
            click.echo(f"{name}, {library}", err=True)
            found += [{"table": name, "library": library} | c for c in cases(name, library, seed)]
        table = pd.DataFrame(found)
        record.table("cases", "Every batch", table, show=False)
        for title, keys in (("summary", ["kind"]), ("by_fault", ["kind", "fault"])):
            rates = table.groupby([*keys, "labels"]).agg(
                batches=("alarm", "size"), alarms=("alarm", "mean"), named_first=("named", "mean")
            )
            record.table(title, "Alarms, and the broken feature named first", rates.reset_index())


def logged(
    name: str, model: Any, X: pd.DataFrame, y: pd.Series, background: pd.DataFrame
) -> tuple[str, shapalign.Analysis]:
    with mlflow.start_run(run_name=name, nested=True):
        uri = mlflow.sklearn.log_model(
            model, name="model", pip_requirements=[], serialization_format="cloudpickle"
        ).model_uri
    analysis = shapalign.analyze(model, X, y, background=background)
    shapalign.log_analysis(analysis, uri)
    return uri, analysis


def by_season(seed: int) -> Iterator[dict[str, Any]]:
    (_, X, y), (_, *hold_out), *batches = seasons.parts()
    uri, _ = logged("demand", fit("lightgbm", "regression", X, y, seed, deeper=True), *hold_out, X)
    for season, rows, labels in batches:
        found = shapalign.monitor(uri, rows, labels, batch=season)
        moves = found.batch.moves.iloc[:, 0]
        yield {
            "batch": season,
            "outcome": found.outcome,
            "move": moves.sum(),
            "by temperature": moves["Temperature"],
            "why": found.summary,
        }


def cases(name: str, library: str, seed: int) -> Iterator[dict[str, Any]]:
    """Two fifths of the rows train the model, one is its hold-out, and two make batches."""
    (X, y), task = public_data.load(name), public_data.DATA_SETS[name].task
    train, *parts = np.split(np.random.default_rng(seed).permutation(len(X)), _fifths(len(X)))
    model = fit(library, task, X.iloc[train], y.iloc[train], seed, deeper=False)
    uri, stored = logged(name, model, X.iloc[parts[0]], y.iloc[parts[0]], X.iloc[train])

    def checked(rows: pd.DataFrame, labels: pd.Series, culprits: Any, **case: Any) -> Iterator[Any]:
        for given in (None, labels):
            found = shapalign.monitor(uri, rows, given, batch="study", log=False)
            rules = " ".join(reason.rule for reason in found.reasons)
            named = bool(found.suspects) and found.suspects[0] in culprits
            yield case | {
                "labels": given is not None,
                "alarm": found.changed,
                "named": named,
                "rules": rules,
            }

    rng = np.random.default_rng(seed)
    for size in np.geomspace(150, len(parts[1]), _HEALTHY_BATCHES).astype(int):
        some = rng.choice(parts[1], min(size, len(parts[1])), replace=False)
        yield from checked(X.iloc[some], y.iloc[some], (), kind="healthy", fault="none")
    rows, labels = X.iloc[parts[1][:1000]], y.iloc[parts[1][:1000]]
    before = row_losses(model, task, rows, labels)
    for fault in faults(rows, list(stored.importance.index), seed):
        try:
            after = row_losses(model, task, fault.X, labels)
        except ValueError:  # the model itself refuses the batch, so nobody needs telling
            continue
        rise = after - before
        is_real = rise.mean() > _HARM_ERRORS * rise.std() / np.sqrt(len(rise))
        if is_real and after.mean() > _HARM * before.mean():
            yield from checked(fault.X, labels, fault.culprits, kind="harmful", fault=fault.kind)


def _fifths(rows: int) -> list[int]:
    return [2 * rows // 5, 3 * rows // 5]


if __name__ == "__main__":
    main()
