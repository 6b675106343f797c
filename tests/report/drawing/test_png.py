from concurrent.futures import ThreadPoolExecutor
from functools import partial
from io import BytesIO

import matplotlib
import numpy as np
import pytest
from matplotlib import patheffects, style
from matplotlib.colors import to_hex
from PIL import Image

from mlflow_shapalign.report import palette, plots
from mlflow_shapalign.report.drawing.png import to_png, to_small_png
from tests.report.cases import analysis_of, broken_comparison, history
from tests.report.figures import OF_ANALYSES

MAKERS = {plot.__name__: lambda plot=plot: plot(analysis_of("binary")) for plot in OF_ANALYSES} | {
    "classes": lambda: plots.plot_beeswarm(analysis_of("multiclass")),
    "comparison": lambda: plots.plot_comparison(broken_comparison()),
    "history": partial(plots.plot_history, *history(4)),
}
every_plot = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
OWN_STYLE = {
    "text.usetex": True,
    "font.family": "serif",
    "font.size": 30,
    "font.weight": "bold",
    "figure.autolayout": True,
    "figure.dpi": 50,
    "figure.titleweight": "light",
    "savefig.bbox": "tight",
    "savefig.transparent": True,
    "lines.linestyle": ":",
    "lines.marker": "x",
    "scatter.marker": "s",
    "patch.force_edgecolor": True,
    "path.sketch": (1, 100, 2),
    "path.effects": [patheffects.withStroke(linewidth=4, foreground="red")],
    "axes.grid.which": "both",
    "axes.titlelocation": "right",
    "xtick.minor.visible": True,
    "xtick.labeltop": True,
    "xtick.alignment": "left",
    "ytick.direction": "in",
    "ytick.right": True,
    "grid.alpha": 0.2,
    "legend.labelcolor": "red",
    "legend.shadow": True,
    "legend.scatterpoints": 3,
}


def pixels(png):
    return np.asarray(Image.open(BytesIO(png)).convert("RGB"), int)


@every_plot
def test_the_users_style_neither_changes_a_picture_nor_is_changed(make):
    plain = pixels(to_png(make()))
    with style.context(["ggplot", "seaborn-v0_8-poster", "dark_background", OWN_STYLE]):
        before = matplotlib.rcParams.copy()
        np.testing.assert_array_equal(pixels(to_png(make())), plain)
        assert dict.__eq__(matplotlib.rcParams, before)


def test_threads_draw_the_same_pictures():
    analysis = analysis_of("awkward")
    with ThreadPoolExecutor(4) as pool:
        pictures = set(pool.map(lambda _: to_png(plots.plot_summary(analysis)), range(4)))
    assert pictures == {to_png(plots.plot_summary(analysis))}


@every_plot
def test_the_small_picture_is_close_to_the_one_in_full_colour(make):
    figure = make()
    full, small = pixels(to_png(figure)), pixels(to_small_png(figure))
    assert np.mean(np.abs(full - small).max(axis=2) > 16) < 0.01
    assert (small[(full == 255).all(axis=2)] == 255).all()


def test_the_small_picture_keeps_the_stripes_and_the_methods_colours():
    image = Image.open(BytesIO(to_small_png(MAKERS["plot_groups"]()))).convert("RGB")
    areas = {to_hex(np.divide(rgb, 255)) for count, rgb in image.getcolors() if count > 500}
    assert {palette.WASH, palette.METHOD_COLOURS["group_shapley"]} <= areas


def test_a_notebook_shows_what_savefig_saves_with_the_users_own_additions():
    figure = plots.plot_beeswarm(analysis_of("binary"))
    figure.axes[0].axvline(0.1, color="lime")
    figure.savefig(saved := BytesIO(), format="png")
    np.testing.assert_array_equal(pixels(figure._repr_png_()), pixels(saved.getvalue()))
