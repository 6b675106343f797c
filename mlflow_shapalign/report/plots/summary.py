"""One picture that tells the whole story."""

from matplotlib.figure import Figure

from mlflow_shapalign.report import wording
from mlflow_shapalign.report.palette import CAUTION, GOOD, MUTED, PAPER, RULE
from mlflow_shapalign.report.plots.importance import draw_rankings, feature_units, rankings_height
from mlflow_shapalign.report.plots.layer import SMALL
from mlflow_shapalign.report.plots.lettering import wrapped
from mlflow_shapalign.report.plots.overlap import curve_key, curve_measures, draw_curves
from mlflow_shapalign.report.plots.sheet import Box, Sheet
from mlflow_shapalign.results.analysis import Analysis, Check

_WIDTH, _MARGIN = 980, 26
_ROOM = _WIDTH - 2 * _MARGIN
_CURVES = 330
_FEATURES = 10
_FINDINGS = 3


def plot_summary(analysis: Analysis) -> Figure:
    """The recommendation, the reasons to trust it or not, the leading features, and findings.

    >>> plot_summary(analysis).savefig("summary.png")  # doctest: +SKIP
    """
    advice = analysis.recommendation
    reason = wrapped(advice.reason, 13, _ROOM, 3)
    checks = Box(_MARGIN, 90 + 19 * len(reason), _ROOM, 82)
    body = Box(_MARGIN, checks.bottom + 18, _ROOM, 44 + rankings_height(_FEATURES))
    findings = _finding_lines(analysis.findings)
    sheet = Sheet(body.bottom + 18 + (17 * len(findings) + 20) * bool(findings), _WIDTH)
    sheet.page.text(_MARGIN, 26, wording.subject(analysis), 12, MUTED, room=_ROOM)
    headline = f"Use {advice.perturbation} SHAP on {wording.rows_advice(analysis)}"
    sheet.page.text(_MARGIN, 56, headline, 23, bold=True)
    for position, line in enumerate(reason):
        sheet.page.text(_MARGIN, 86 + 19 * position, line, 13)
    _draw_checks(sheet, checks, analysis.checks)
    _draw_leaders(sheet, body._replace(width=_ROOM - _CURVES - 30), analysis)
    curves = Box(body.right - _CURVES, body.top, _CURVES, body.height - 24)
    draw_curves(sheet, curves, analysis, curve_measures(analysis)[0])
    sheet.key(curves.left - 8, body.bottom - 8, curve_key(analysis))
    _draw_findings(sheet, body.bottom + 14, findings)
    return sheet


def _finding_lines(findings: list[str]) -> list[tuple[str, str]]:
    """Each line of the first findings, with its bullet if it starts one."""
    shown = findings[:_FINDINGS]
    if rest := len(findings) - len(shown):
        shown = [*shown, f"The report has {rest:,} more."]
    return [
        ("" if position else "•", line)
        for finding in shown
        for position, line in enumerate(wrapped(finding, 12, _ROOM - 94, 3))
    ]


def _draw_findings(sheet: Sheet, top: float, lines: list[tuple[str, str]]) -> None:
    if lines:
        sheet.page.segments(_MARGIN, top, _MARGIN + _ROOM, top, RULE)
        sheet.page.text(_MARGIN, top + 20, "Findings", 14, bold=True)
    for position, (bullet, line) in enumerate(lines):
        sheet.page.text(_MARGIN + 82, top + 20 + 17 * position, bullet)
        sheet.page.text(_MARGIN + 94, top + 20 + 17 * position, line)


def _draw_checks(sheet: Sheet, box: Box, checks: list[Check]) -> None:
    page = sheet.page
    page.segments(box.left, [box.top, box.bottom], box.right, [box.top, box.bottom], RULE)
    for check, column in zip(checks, box.columns(len(checks), 24), strict=True):
        colour, x, y = GOOD if check.passed else CAUTION, column.left + 9, box.top + 22
        page.dots(x, y, 18, colour)
        page.text(x, y, "✓" if check.passed else "!", 12, PAPER, align="center", bold=True)
        page.text(x + 17, y, check.title, 13, colour, bold=True)
        for position, line in enumerate(wrapped(check.detail, 12, column.width - 26, 2)):
            page.text(x + 17, y + 21 + 17 * position, line, 12, MUTED)


def _draw_leaders(sheet: Sheet, box: Box, analysis: Analysis) -> None:
    leaders = analysis.importance.head(_FEATURES)
    pooled = ", pooled over outputs" * (len(analysis.scope.outputs) > 1)
    subtitle = f"Ranks and 95% intervals{pooled}. SHAP scale: {analysis.scope.scale}"
    sheet.page.text(box.left, box.top + 8, "What the model relies on", 14, bold=True)
    sheet.page.text(box.left, box.top + 28, subtitle, SMALL, MUTED, room=box.width)
    units = feature_units(wording.methods_run(analysis))
    draw_rankings(sheet, box._replace(top=box.top + 44), leaders, units, most_room=190)
