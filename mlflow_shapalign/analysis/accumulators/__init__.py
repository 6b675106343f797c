"""Statistics of the SHAP values, each updated one block of rows at a time.

A new statistic is a class in a file of its own here, an entry in `STATISTICS`, and a field of
`Analysis`. It is built from `(problem, grouping)`; `output_importance.py` is a short example.
"""

from collections.abc import Callable

from mlflow_shapalign.analysis.accumulators.beeswarm import Beeswarms
from mlflow_shapalign.analysis.accumulators.effects import Effects
from mlflow_shapalign.analysis.accumulators.output_importance import OutputImportance
from mlflow_shapalign.analysis.accumulators.row_values import RowValues
from mlflow_shapalign.analysis.accumulators.statistic import Statistic
from mlflow_shapalign.analysis.groups.grouping import Grouping
from mlflow_shapalign.importance.prepare import Problem

STATISTICS: tuple[Callable[[Problem, Grouping], Statistic], ...] = (
    OutputImportance,
    Beeswarms,
    Effects,
    RowValues,
)
