"""The paper's figures 6b, 6d and A.3."""

import pandas as pd
from matplotlib.figure import Figure

from projects.charts import BLUE, GREY, ORANGE, bars

_LABEL = "Mean |SHAP| in years, with 95% intervals"
_NAMES = {
    "summed": "Summed SHAP",
    "exact": "Exact group value",
    "aggregated": "Aggregated before training",
}


def importance(
    individual: pd.DataFrame, owen: pd.DataFrame, groups: dict[str, pd.DataFrame]
) -> Figure:
    figure = Figure(figsize=(13, 7), layout="constrained")
    left, right = figure.subplots(1, 2)
    bars(left, {"SHAP": individual, "Owen value": owen}, [BLUE, ORANGE], _LABEL)
    series = {name: groups[method] for method, name in _NAMES.items()}
    bars(right, series, [BLUE, ORANGE, GREY], _LABEL)
    left.set_title("Individual features")
    right.set_title("Groups")
    return figure
