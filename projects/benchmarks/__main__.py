"""python -m projects.benchmarks [PART or WORKLOAD ...]"""

import logging
import os
import sys
import warnings

# One thread for every library. They read these when they are first imported.
os.environ.update(
    dict.fromkeys(
        ("OMP_THREAD_LIMIT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
    ),
    MLFLOW_DISABLE_TELEMETRY="true",
)

import click
import pandas as pd
from scipy.stats import gmean

from projects.benchmarks import cells, conditional, interactions, ordinary, owen, whole, workloads
from projects.benchmarks.autogluon_cost import against_stock_on_autogluon
from projects.benchmarks.many_runs import overview_of_many

_PARTS = {
    "interactions": interactions.against_peers,
    "owen": owen.against_peers,
    "conditional": conditional.against_hidimstat,
    "stock": whole.against_stock,
    "autogluon": against_stock_on_autogluon,
    "ordinary": ordinary.on_real_data,
    "overview": overview_of_many,
    "threads": whole.two_threads,
    "scale": whole.at_scale,
    "fresh-container": whole.fresh_container,
    "time-limit": whole.time_limits,
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*workloads.NAMES, *_PARTS]))
def main(names: tuple[str, ...]) -> None:
    """Time the named workloads against every peer, and the named parts. Default: all of them."""
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    names = names or (*workloads.NAMES, *_PARTS)
    cells.warm_up()
    rows = []
    for name in (name for name in names if name in workloads.NAMES):
        for row in cells.cells(name):
            print(
                f"{name}, {row['cell']}: ours {row['ours']:.3g} s; {row.pop('remarks')}",
                file=sys.stderr,
            )
            rows.append(row)
    if rows:
        table = pd.DataFrame(rows).eval("ratio = seconds / ours")
        _show(table)
        headline = table[table["workload"].isin(workloads.HEADLINE) & (table["cell"] != "PFI")]
        if len(headline):
            print(f"Geometric mean over the SHAP cells of A to D: {gmean(headline['ratio']):.1f}x")
    for name in (name for name in names if name in _PARTS):
        _show(pd.DataFrame(_PARTS[name]()))


def _show(table: pd.DataFrame) -> None:
    print(table.to_string(index=False, float_format="{:.3g}".format), end="\n\n", flush=True)


main()
