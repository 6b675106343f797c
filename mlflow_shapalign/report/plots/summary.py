"""The report's main points as one picture."""

from collections.abc import Callable
from typing import NamedTuple

from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Ellipse, Rectangle

from mlflow_shapalign.report import wording
from mlflow_shapalign.report.drawing.figure import add_heading, new_figure, split, write
from mlflow_shapalign.report.drawing.style import size_of, swatch
from mlflow_shapalign.report.drawing.text import LARGE, NORMAL, drawable, shortened, wrapped
from mlflow_shapalign.report.palette import CAUTION, GOOD, INK, MUTED, PAPER, RULE
from mlflow_shapalign.report.plots.importance import draw_rankings, feature_units, rankings_height
from mlflow_shapalign.report.plots.overlap import curve_measures, draw_curves
from mlflow_shapalign.results.analysis import Analysis

_WIDTH, _MARGIN = 735, 20
_ROOM = _WIDTH - 2 * _MARGIN
_CURVES_WIDTH = 280
_LINE = 13
_FEATURES = 10
_BULLETS = 3


class _Band(NamedTuple):
    """One horizontal part of the picture. A height of 0 leaves it out."""

    height: float
    draw: Callable[[SubFigure], None]


def plot_summary(analysis: Analysis) -> Figure:
    """The recommendation, the reasons to trust it or not, the leading features, and findings.

    Args:
        analysis: The result of `analyze` or `load_analysis`.

    >>> plot_summary(analysis).savefig("summary.png")  # doctest: +SKIP
    """
    bands = [make(analysis) for make in (_alerts, _advice, _checks, _charts, _findings)]
    bands = [band for band in bands if band.height]
    heights = [band.height for band in bands]
    figure = new_figure(sum(heights), _WIDTH)
    for position, area in enumerate(split(figure, heights=heights)):
        bands[position].draw(area)
        if position:
            rule = Rectangle((_MARGIN / _WIDTH, 1), _ROOM / _WIDTH, -1 / heights[position])
            _add_filled(area, rule, RULE)
    return figure


def _alerts(analysis: Analysis) -> _Band:
    return _bullets("Alerts", [alert.text for alert in analysis.alerts], CAUTION)


def _advice(analysis: Analysis) -> _Band:
    advice = analysis.recommendation
    reason = wrapped(advice.reason, _ROOM, 10, 3)

    def draw(area: SubFigure) -> None:
        write(area, _MARGIN, 23, shortened([wording.subject(analysis)], _ROOM)[0], colour=MUTED)
        headline = f"Use {advice.perturbation} SHAP on {wording.rows_advice(analysis)}"
        write(area, _MARGIN, 48, headline, 17, bold=True)
        for number, line in enumerate(reason):
            write(area, _MARGIN, 68 + 14 * number, line, 10)

    return _Band(68 + 14 * len(reason), draw)


def _checks(analysis: Analysis) -> _Band:
    step = (_ROOM + 12) / max(1, len(analysis.checks))
    details = [wrapped(check.detail, step - 32, NORMAL, 4) for check in analysis.checks]

    def draw(area: SubFigure) -> None:
        width, height = size_of(area)
        for column, (check, lines) in enumerate(zip(analysis.checks, details, strict=True)):
            colour, x = GOOD if check.passed else CAUTION, _MARGIN + 7 + column * step
            disc = Ellipse((x / width, 1 - 17 / height), 13.5 / width, 13.5 / height)
            _add_filled(area, disc, colour)
            write(area, x, 20.3, "✓" if check.passed else "!", colour=PAPER, bold=True, ha="center")
            write(area, x + 13, 20.5, drawable(check.title), 10, colour, bold=True)
            for number, line in enumerate(lines):
                write(area, x + 13, 36 + _LINE * number, line, colour=MUTED)

    return _Band(36 + _LINE * max(map(len, details)) if details else 0, draw)


def _charts(analysis: Analysis) -> _Band:
    def draw(area: SubFigure) -> None:
        left, right = split(area, widths=[_WIDTH - _CURVES_WIDTH, _CURVES_WIDTH])
        leaders = analysis.importance.head(_FEATURES)
        pooled = ", pooled over outputs" if len(analysis.scope.outputs) > 1 else ""
        subtitle = f"Ranks and 95% intervals{pooled}. SHAP scale: {analysis.scope.scale}"
        add_heading(left, "What the model relies on", subtitle, _MARGIN)
        draw_rankings(left, leaders, feature_units(wording.methods_run(analysis)), _MARGIN)
        draw_curves(right, analysis, curve_measures(analysis)[0])

    return _Band(rankings_height(_FEATURES) + 4, draw)


def _findings(analysis: Analysis) -> _Band:
    return _bullets("Findings", analysis.other_findings, INK)


def _bullets(heading: str, sentences: list[str], colour: str) -> _Band:
    shown = sentences[:_BULLETS]
    if rest := len(sentences) - len(shown):
        shown = [*shown, f"The report has {rest:,} more."]
    bullets = [wrapped(sentence, _ROOM - 71, NORMAL, 3) for sentence in shown]

    def draw(area: SubFigure) -> None:
        top = 19
        write(area, _MARGIN, top, heading, LARGE, colour, bold=True)
        for lines in bullets:
            write(area, _MARGIN + 62, top, "•", colour=colour)
            for line in lines:
                write(area, _MARGIN + 71, top, line, colour=colour)
                top += _LINE

    return _Band(20 + _LINE * sum(map(len, bullets)) if bullets else 0, draw)


def _add_filled(area: SubFigure, shape: Ellipse | Rectangle, colour: str) -> None:
    shape.update_from(swatch(colour))
    shape.set_transform(area.transSubfigure)
    area.add_artist(shape)
