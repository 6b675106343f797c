"""The examples in the docs and docstrings run."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import pytest

import mlflow_shapalign as shapalign

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
WITH_DOCTESTS = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "mlflow_shapalign").rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.fixture
def as_a_user(store, monkeypatch):
    # Inferring a model's requirements takes many seconds and is MLflow's own business.
    monkeypatch.setattr("mlflow.models.infer_pip_requirements", lambda *_, **__: [])
    yield
    shapalign.autolog(disable=True)


@pytest.mark.usefixtures("as_a_user")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(text_of(p))], ids=lambda p: p.name
)
def test_the_examples_of_a_page_run_in_order(page):
    code = "\n".join(EXAMPLE.findall(text_of(page)))
    namespace = {"__name__": "__main__"}
    exec(compile(code, str(page), "exec"), namespace)
    assert len(namespace) > 2


@pytest.mark.usefixtures("as_a_user")
@pytest.mark.parametrize("module", WITH_DOCTESTS)
def test_docstring_examples_give_what_they_show(module):
    assert doctest.testmod(import_module(module), optionflags=doctest.ELLIPSIS).failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", text_of(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_setting_is_documented():
    page = text_of(ROOT / "docs" / "settings.md")
    assert [name for name in shapalign.Settings.model_fields if f"`{name}`" not in page] == []
