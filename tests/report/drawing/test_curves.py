import numpy as np
import pandas as pd
import pytest

from mlflow_shapalign.analysis.levels import cut
from mlflow_shapalign.report.drawing.curves import Ruler


@pytest.mark.parametrize(
    ("column", "read"),
    [
        (pd.Series(pd.date_range("2020-01-01", periods=1000)), pd.Timestamp),
        (pd.Series(np.arange(1000) // 10 + 1900), int),
    ],
    ids=["dates", "years"],
)
def test_each_tick_names_a_value_inside_its_bin(column, read):
    codes, levels = cut(column)
    names = Ruler.of([pd.DataFrame(levels)]).names
    assert len(names) == 10
    for place, name in names:
        assert column[codes == place].min() < read(name) < column[codes == place].max()
