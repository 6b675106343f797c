"""The findings that should stop a reviewer, one kind to a file.

`no_skill` and `label_scale` need only predictions. They run before PFI is judged, since either one
makes it useless as a benchmark. The others are in `_DETECTORS`.

A new alert is a function in a file of its own here, an entry in `_DETECTORS`, and one in
`ALERT_LABELS` in `results/names.py`.
"""

from mlflow_shapalign import deadlines
from mlflow_shapalign.analysis.alerts.context import AlertContext
from mlflow_shapalign.analysis.alerts.id_column import id_columns
from mlflow_shapalign.analysis.alerts.leak import leaks
from mlflow_shapalign.analysis.alerts.out_of_range import out_of_range
from mlflow_shapalign.analysis.alerts.training_rows import training_rows
from mlflow_shapalign.results.analysis import Alert

_DETECTORS = (leaks, id_columns, training_rows, out_of_range)
NOT_ALL_ALERTS = "some alerts unchecked"


def find_alerts(context: AlertContext) -> list[Alert]:
    found: list[Alert] = []
    with deadlines.optional(NOT_ALL_ALERTS, context.problem.stopwatch.last_moment):
        for detect in _DETECTORS:
            deadlines.check()
            found += detect(context)
    return found
