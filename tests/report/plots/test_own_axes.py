import pytest
from matplotlib.figure import Figure

from mlflow_shapalign import ShapAlignError
from mlflow_shapalign.report import plots
from tests.report.cases import analysis_of, history
from tests.report.figures import assert_readable, row_names

SINGLE_PANELS = {
    "beeswarm": lambda **ax: plots.plot_beeswarm(analysis_of("binary"), **ax),
    "one class": lambda **ax: plots.plot_beeswarm(analysis_of("awkward"), output="$x^$", **ax),
    "levels": lambda **ax: plots.plot_effects(analysis_of("credit"), "Contract", **ax),
    "curve": lambda **ax: plots.plot_effects(analysis_of("credit"), "Income", **ax),
    "correlation": lambda **ax: plots.plot_correlation(analysis_of("binary"), **ax),
    "history": lambda **ax: plots.plot_history(*history(6), **ax),
}


@pytest.mark.parametrize("plot", SINGLE_PANELS.values(), ids=SINGLE_PANELS)
def test_a_plot_draws_on_the_users_axes_and_nowhere_else(plot):
    figure = Figure(figsize=(15, 6), layout="constrained")
    ax, other = figure.subplots(1, 2)
    assert plot(ax=ax) is figure
    assert figure.axes == [ax, other]
    assert not figure.texts
    assert not other.has_data()
    own = plot()
    assert ax.get_title("left") == own.get_suptitle()
    assert row_names(ax) == row_names(own.axes[0])
    assert len(ax.collections) == len(own.axes[0].collections)
    assert_readable(figure)


def test_an_axes_in_a_subfigure_gives_the_whole_figure():
    figure = Figure(figsize=(15, 6))
    assert SINGLE_PANELS["history"](ax=figure.subfigures(1, 2)[1].subplots()) is figure


def test_several_outputs_do_not_fit_one_axes():
    ax = Figure().subplots()
    with pytest.raises(ShapAlignError, match="Pass output= with one of '0', '1', '2'"):
        plots.plot_beeswarm(analysis_of("multiclass"), ax=ax)
    with pytest.raises(ShapAlignError, match="Pass feature= with one of"):
        plots.plot_effects(analysis_of("credit"), ax=ax)
    assert not ax.has_data()
