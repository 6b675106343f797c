"""The report's first screen as one picture."""

from collections.abc import Callable
from functools import partial
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from mlflow_shapalign.report import first_screen, wording
from mlflow_shapalign.report.drawing.figure import WIDTH, new_figure, write
from mlflow_shapalign.report.drawing.labels import with_labels
from mlflow_shapalign.report.drawing.style import label_width, size_of, swatch
from mlflow_shapalign.report.drawing.text import LARGE, NORMAL, SMALL, shortened, width_of, wrapped
from mlflow_shapalign.report.palette import CAUTION, GOOD, INK, METHOD_COLOURS, MUTED, RULE
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.identity import Identity
from mlflow_shapalign.results.names import PERMUTATION

_MARGIN = 14
_ROOM = WIDTH - 2 * _MARGIN
_INDENT = 14
_FEATURES = 8
_SENTENCES = 2
_BAR = 46
_TONES = {
    "good": ("✓", GOOD),
    "caution": ("!", CAUTION),
    "unsure": ("?", MUTED),
    "plain": ("=", MUTED),
    "finding": ("•", INK),
}


class _Sheet:
    """Text from the top down. It is drawn last, when the figure's height is known."""

    def __init__(self, labels: dict[str, str]) -> None:
        self.labels = labels
        self.top = 8.0  # the baseline of the last line
        self._marks: list[Callable[[Figure], None]] = []

    def beside(self, left: float, line: str, *style: Any, **options: Any) -> None:
        """Write on the last line. The further arguments are those of `write`."""
        top = self.top
        self._marks.append(lambda figure: write(figure, left, top, line, *style, **options))

    def heading(self, text: str, size: float = LARGE) -> None:
        self.top += 1.45 * size
        self.beside(_MARGIN, shortened([text], _ROOM, size, bold=True)[0], size, bold=True)

    def paragraph(self, text: str, size: float, colour: str, lines: int, indent: float = 0) -> None:
        for line in wrapped(text, _ROOM - indent, size, lines):
            self.top += 1.4 * size
            self.beside(_MARGIN + indent, line, size, colour)

    def signed(self, tone: str, title: str, detail: str, lines: int = 3) -> None:
        """A sign, and beside it a bold title, a detail or both."""
        sign, colour = _TONES[tone]
        self.top += 15
        self.beside(_MARGIN + 4, sign, NORMAL, colour, bold=True, ha="center")
        if title:
            (title,) = shortened([title], _ROOM - _INDENT, bold=True)
            self.beside(_MARGIN + _INDENT, title, NORMAL, colour, bold=True)
        else:
            self.top -= 1.4 * NORMAL
        self.paragraph(with_labels(detail, self.labels), NORMAL, INK, lines, _INDENT)

    def box(self, left: float, above: float, width: float, height: float, colour: str) -> None:
        self._marks.append(partial(_fill, (left, self.top - above, width, height), colour))

    def rule(self) -> None:
        self.top += 10
        self.box(_MARGIN, 0, _ROOM, 0.75, RULE)
        self.top += 1

    def figure(self) -> Figure:
        figure = new_figure(self.top + _MARGIN)
        for mark in self._marks:
            mark(figure)
        return figure


def plot_summary(analysis: Analysis, identity: Identity | None = None) -> Figure:
    """The score, alerts, the leading features with their direction, and the setting to use.

    Parameters
    ----------
    analysis
        The result of `analyze` or `load_analysis`.
    identity
        The run, the versions and their outcomes, which the stored picture has.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> plot_summary(analysis).savefig("summary.png")  # doctest: +SKIP
    """
    sheet, identity = _Sheet(first_screen.feature_labels(analysis)), identity or Identity()
    _model(sheet, analysis, identity)
    sheet.rule()
    _leaders(sheet, analysis)
    sheet.rule()
    sheet.heading(first_screen.advice(analysis))
    sheet.paragraph(analysis.recommendation.reason, SMALL, MUTED, 3)
    for check in first_screen.checks(analysis, identity):
        detail = "" if check.passed else check.detail
        sheet.signed("good" if check.passed else "caution", check.title, detail)
    if analysis.other_findings:
        sheet.rule()
        sheet.heading("Findings")
        _sentences(sheet, "finding", "", analysis.other_findings)
    return sheet.figure()


def _model(sheet: _Sheet, analysis: Analysis, identity: Identity) -> None:
    sheet.heading(first_screen.title(analysis, identity), 15)
    sheet.top += 3
    for line in (first_screen.origin(identity), wording.subject(analysis)):
        sheet.paragraph(line, SMALL, MUTED, 2)
    score, about = first_screen.score(analysis)
    sheet.top += 4
    sheet.heading(score)
    sheet.paragraph(about, SMALL, MUTED, 2)
    _sentences(sheet, "caution", "Alert", [alert.text for alert in analysis.alerts])
    for gate in identity.outcomes[: first_screen.MOST_VERSIONS]:
        title = first_screen.outcome_title(gate, identity)
        detail = "" if gate.outcome == "unchanged" else gate.summary
        sheet.signed(first_screen.outcome_tone(gate, analysis), title, detail)
        sheet.paragraph(gate.page, SMALL, MUTED, 2, _INDENT)
    if identity.versions and not identity.outcomes:
        sheet.signed("unsure", "", first_screen.NOT_COMPARED)


def _sentences(sheet: _Sheet, tone: str, title: str, sentences: list[str]) -> None:
    for sentence in sentences[:_SENTENCES]:
        sheet.signed(tone, title, sentence, 4)
    if rest := sentences[_SENTENCES:]:
        sheet.paragraph(f"The report has {len(rest):,} more.", NORMAL, MUTED, 1, _INDENT)


def _leaders(sheet: _Sheet, analysis: Analysis) -> None:
    sheet.heading("The model relies most on")
    if not (leaders := first_screen.leaders(analysis, _FEATURES)):
        sheet.paragraph("Nothing: every SHAP value is zero.", NORMAL, INK, 1)
        return
    sheet.paragraph(first_screen.leaders_note(analysis), SMALL, MUTED, 2)
    if scored := PERMUTATION in wording.methods_run(analysis):
        sheet.top += 11
        sheet.beside(WIDTH - _MARGIN, "PFI rank", SMALL, METHOD_COLOURS[PERMUTATION], ha="right")
    names = shortened([sheet.labels[leader.name] for leader in leaders], 0.45 * _ROOM)
    share_at = _MARGIN + label_width(names) + 8 + width_of("100%")
    words_at = share_at + _BAR + 12
    colour = METHOD_COLOURS[analysis.recommendation.perturbation]
    for name, leader in zip(names, leaders, strict=True):
        sheet.top += 15
        sheet.beside(_MARGIN, name)
        sheet.beside(share_at, wording.whole_percent(leader.share), ha="right")
        sheet.box(share_at + 5, 7.5, _BAR * leader.share / leaders[0].share, 8, colour)
        if scored:
            rank = analysis.importance.loc[leader.name, f"{PERMUTATION}_rank"]
            sheet.beside(WIDTH - _MARGIN, f"{rank:.0f}", NORMAL, MUTED, ha="right")
        for row, line in enumerate(wrapped(leader.direction, _ROOM - words_at - 10, NORMAL, 3)):
            sheet.top += 11 * (row > 0)
            sheet.beside(words_at, line)


def _fill(place: tuple[float, float, float, float], colour: str, figure: Figure) -> None:
    """A rectangle, from its left, top, width and height in points."""
    (left, top, wide, high), (width, height) = place, size_of(figure)
    shape = Rectangle((left / width, 1 - top / height), wide / width, -high / height)
    shape.update_from(swatch(colour))
    shape.set_transform(figure.transFigure)
    figure.add_artist(shape)
