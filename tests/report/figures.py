"""What a reader sees in a Figure."""

from itertools import combinations
from unittest.mock import patch

from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg

from mlflow_shapalign.report import plots

OF_ANALYSES = [
    plots.plot_summary,
    plots.plot_importance,
    plots.plot_overlap,
    plots.plot_groups,
    plots.plot_beeswarm,
    plots.plot_correlation,
]


def drawn_texts(figure):
    """The texts that are really drawn. An Axes also keeps hidden and unused ones."""
    with patch.object(RendererAgg, "draw_text") as draw_text:
        FigureCanvasAgg(figure).draw()
    return [call.kwargs["mtext"] for call in draw_text.call_args_list]


def words_in(figure):
    return {text.get_text() for text in drawn_texts(figure)}


def row_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def labelled(ax, label):
    (collection,) = (shapes for shapes in ax.collections if shapes.get_label() == label)
    return collection


def assert_readable(figure):
    """Every text lies inside the picture and clear of the others."""
    boxes = [(text.get_text(), text.get_window_extent().padded(-1)) for text in drawn_texts(figure)]
    assert boxes
    outside = [text for text, box in boxes if figure.bbox.count_contains(box.corners()) < 4]
    assert not outside, outside
    covered = [(a, b) for (a, one), (b, other) in combinations(boxes, 2) if one.overlaps(other)]
    assert not covered, covered
