"""What `explain` returns works in shap's own plots."""

import pickle

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import shap
from matplotlib import pyplot as plt

import mlflow_shapalign as shapalign

rng = np.random.default_rng(0)
ROWS = 40
gap = np.arange(ROWS) % 7 == 3
X = pd.DataFrame(
    {
        "income": np.where(gap, np.nan, rng.normal(50, 9, ROWS)),
        "children": pd.Series(rng.integers(4, size=ROWS), dtype="Int64").mask(gap),
        "joined": pd.Series(pd.date_range("2020-01-10", periods=ROWS, freq="20D")).mask(gap),
        "waited": pd.to_timedelta(rng.integers(9, size=ROWS), "h"),
        "town": pd.Series(np.resize(["Linz", "Bern", "Graz"], ROWS)).mask(gap),
        "owner": np.arange(ROWS) % 2 == 0,
        "insured": pd.Series(rng.random(ROWS) < 0.5, dtype="boolean").mask(gap),
        "plan": pd.Categorical(np.resize(["small", "large"], ROWS), ["small", "large"], True),
    }
)


def model(rows):
    known = rows.income.fillna(40) / 9 + rows.children.fillna(0).astype(float) + rows.owner
    known += rows.joined.dt.year.fillna(2019) - 2020 + rows.waited.dt.total_seconds() / 9000
    return known + 2 * rows.town.eq("Linz") + rows.insured.isna() + rows.plan.eq("small") * 1.0


@pytest.fixture(scope="module")
def values():
    return shapalign.explain(model, X, background=X[:8])


@pytest.fixture(autouse=True)
def figures():
    mpl.use("agg")
    yield
    plt.close("all")


def labels(ticks):
    return [tick.get_text().strip() for tick in ticks]


PLOTS = {
    "bar": lambda v: shap.plots.bar(v, show=False),
    "bar of a row": lambda v: shap.plots.bar(v[3], show=False),
    "beeswarm": lambda v: shap.plots.beeswarm(v, show=False),
    "violin": lambda v: shap.plots.violin(v, show=False),
    "heatmap": lambda v: shap.plots.heatmap(v, show=False),
    "waterfall with gaps": lambda v: shap.plots.waterfall(v[3], show=False),
    "force": lambda v: shap.plots.force(v[0], matplotlib=True, show=False),
    "decision": lambda v: shap.plots.decision(
        v.base_values[0], v.values[0], v.display_data[0], v.feature_names, show=False
    ),
}


@pytest.mark.parametrize("plot", PLOTS)
def test_a_plot_names_the_features(values, plot):
    PLOTS[plot](values)
    assert any("town" in text.get_text() for text in plt.gcf().findobj(mpl.text.Text))


def test_the_interactive_force_plots_show_the_categories(values):
    assert "Linz" in shap.plots.force(values[0]).html()
    assert "Bern" in shap.plots.force(values).html()


@pytest.mark.parametrize("name", X)
def test_a_scatter_plot_of_each_kind_of_column_with_and_without_colour(values, name):
    other = "joined" if name == "town" else "town"
    for colour in ({}, {"color": values}, {"color": values[:, other]}):
        ax = shap.plots.scatter(values[:, name], show=False, **colour)
        assert ax.get_xlabel() == name
    if name == "town":
        assert sorted(labels(ax.get_xticklabels())) == ["(missing)", "Bern", "Graz", "Linz"]


def test_a_waterfall_shows_the_rows_own_values(values):
    shap.plots.waterfall(values[0], show=False)
    shown = set(labels(plt.gcf().axes[0].get_yticklabels()))
    income = f"{X.income[0]:.3f} = income"
    assert {"Linz = town", "2020-01-10 = joined", "True = owner", "small = plan", income} <= shown


def test_slices_and_copies_keep_what_is_known_of_the_values(values):
    parts = (
        values[0],
        values[:, "town"],
        values[:5][1],
        values.abs,
        pickle.loads(pickle.dumps(values)),
    )
    for part in parts:
        assert (part.exact, part.scale, part.notes) == (False, values.scale, values.notes)
    assert values.shape == X.shape
