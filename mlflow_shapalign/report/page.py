"""The HTML report: one file that needs no network."""

import re
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from hashlib import sha256
from html import escape
from os import PathLike
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from mlflow_shapalign.report import first_screen, palette, sketches, tables, wording
from mlflow_shapalign.report.contents import contents_of
from mlflow_shapalign.report.drawing.labels import labels_of
from mlflow_shapalign.report.drawing.text import can_draw
from mlflow_shapalign.report.snippet import drop_snippet, snippet
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.identity import Identity
from mlflow_shapalign.results.names import (
    ALERT_LABELS,
    INTERVENTIONAL,
    METHOD_LABELS,
    PERMUTATION,
    metric_label,
)
from mlflow_shapalign.results.stored import Result
from mlflow_shapalign.results.text import number

MOST_BYTES = 2_000_000
# Limits on a table's rows, tried in turn until the page is under MOST_BYTES.
_ROW_LIMITS = (1_000, 200, 20)
_PICTURE = re.compile(r'<img data-picture="(\w+)" src="data:image/png;base64,([^"]*)"')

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
    ALERT_LABELS=ALERT_LABELS,
    INTERVENTIONAL=INTERVENTIONAL,
    PERMUTATION=PERMUTATION,
    first_screen=first_screen,
    palette=palette,
    sketches=sketches,
    tables=tables,
    wording=wording,
    snippet=snippet,
    drop_snippet=drop_snippet,
    can_draw=can_draw,
)
_TEMPLATES.tests.update(several=lambda items: len(items) > 1)
_TEMPLATES.filters.update(
    number=number,
    metric_label=metric_label,
    percent=wording.percent,
    points=wording.points,
    counted=wording.counted,
    whole_percent=wording.whole_percent,
    signed=wording.signed,
    clipped=tables.clipped,
    name=tables.name,
    prose=tables.prose,
    labelled=labels_of,
    base64=lambda png: b64encode(png).decode(),
)


@dataclass(frozen=True)
class Report:
    """A rendered page. It shows itself in a notebook."""

    html: str = field(repr=False)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the page to the file `path`."""
        Path(path).write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        return (
            f'<iframe sandbox="allow-scripts" title="SHAP report" srcdoc="{escape(self.html)}" '
            'style="width:100%;height:720px;border:0"></iframe>'
        )


def render(result: Result) -> Report:
    """The report of an analysis, a comparison or an overview, as one HTML page.

    Parameters
    ----------
    result
        What `analyze`, `load_analysis`, `compare`, `monitor` or `overview` returned.

    Returns
    -------
    Report
        With `.html` and `.save(path)`.

    Examples
    --------
    >>> render(analysis).save("report.html")  # doctest: +SKIP
    """
    return compose(result, contents_of(result).draw(result, {}), Identity())


def compose(result: Result, pictures: dict[str, bytes], identity: Identity) -> Report:
    """The page around pictures that are already drawn."""
    contents = contents_of(result)
    context: dict[str, object] = {
        contents.kind: result,
        "title": contents.title(result),
        "sections": contents.templates(result),
        "pictures": {name: {"name": name, "png": png} for name, png in pictures.items()},
        "identity": identity,
        "stamp": stamp(identity),
    }
    if isinstance(result, Analysis):
        context["labels"] = first_screen.feature_labels(result)
    for limit in _ROW_LIMITS:
        html = _TEMPLATES.get_template("base.html").render(context, limit=limit)
        if len(html.encode()) < MOST_BYTES:
            break
    return Report(html)


def stamp(identity: Identity) -> str:
    """A hash that the page embeds, so that a stale run, version or outcome can be detected."""
    return sha256(identity.model_dump_json().encode()).hexdigest()


def pictures_in(html: str) -> dict[str, bytes]:
    return {name: b64decode(png) for name, png in _PICTURE.findall(html)}
