"""An overview's leading models as Markdown, for a run's description in MLflow."""

import re

from mlflow_shapalign.results.overview import Overview

_MODELS, _LONGEST = 15, 60  # a description is a tag, which holds 5,000 characters


def links_of(overview: Overview) -> str:
    leading = overview.table.head(_MODELS)
    links = [
        f"1. [{_as_text(name)}](#{link.partition('#')[2]}){' (tied with the best)' * tied}"
        for name, link, tied in zip(
            leading["name"], leading["link"], leading["tied_with_best"], strict=True
        )
    ]
    return "\n".join(["The page is under Artifacts, in shapalign/overview.html.", "", *links])


def _as_text(name: str) -> str:
    """Every character that Markdown could read as markup becomes a space."""
    return re.sub(r"[^\w.,/=+ -]|_(?!\w)|(?<!\w)_", " ", name[:_LONGEST])
