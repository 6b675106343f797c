"""The HTML report: one file that needs no network."""

from base64 import b64encode
from dataclasses import dataclass, field
from html import escape
from os import PathLike
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from mlflow_shapalign.errors import DataError
from mlflow_shapalign.report import palette, tables, wording
from mlflow_shapalign.report.pictures import draw_pictures
from mlflow_shapalign.report.plots.lettering import can_draw
from mlflow_shapalign.report.snippet import snippet
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.comparison import Comparison
from mlflow_shapalign.results.names import METHOD_LABELS

MOST_BYTES = 2_000_000
# The most rows of a table. Very long names can make a page need the smaller ones.
_ROW_LIMITS = (1_000, 200, 20)

_TEMPLATES = Environment(
    loader=PackageLoader("mlflow_shapalign.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    optimized=False,  # most processes render once, and optimising takes longer than it saves
)
_TEMPLATES.globals.update(
    METHOD_LABELS=METHOD_LABELS,
    palette=palette,
    tables=tables,
    wording=wording,
    snippet=snippet,
    can_draw=can_draw,
)
_TEMPLATES.filters.update(
    number=wording.number,
    percent=wording.percent,
    points=wording.points,
    counted=wording.counted,
    clipped=tables.clipped,
    base64=lambda png: b64encode(png).decode(),
)


@dataclass(frozen=True)
class Report:
    """A rendered page. It shows itself in a notebook."""

    html: str = field(repr=False)

    def save(self, path: str | PathLike[str]) -> None:
        Path(path).write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        return (
            f'<iframe sandbox="allow-scripts" title="SHAP report" srcdoc="{escape(self.html)}" '
            'style="width:100%;height:720px;border:0"></iframe>'
        )


def render(result: Analysis | Comparison) -> Report:
    """The report of an analysis or a comparison.

    >>> render(analysis).save("report.html")  # doctest: +SKIP
    """
    if not isinstance(result, Analysis | Comparison):
        raise DataError(
            f"render takes an Analysis or a Comparison, not a {type(result).__name__}. "
            "Pass the result of analyze, load_analysis or compare."
        )
    return compose(result, draw_pictures(result))


def compose(result: Analysis | Comparison, pictures: dict[str, bytes]) -> Report:
    """The page around pictures that are already drawn."""
    kind = "analysis" if isinstance(result, Analysis) else "comparison"
    template = _TEMPLATES.get_template(f"{kind}.html")
    for limit in _ROW_LIMITS:
        html = template.render({kind: result}, pictures=pictures, limit=limit)
        if len(html.encode()) < MOST_BYTES:
            break
    return Report(html)
