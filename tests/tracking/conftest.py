import logging

import pytest

import mlflow_shapalign as shapalign
from tests.tracking.cases import QUICK, X, relying_on, y


@pytest.fixture(autouse=True)
def no_drawing(request, monkeypatch):
    """Drawing takes most of the time, so only tests that ask for `drawing` get real pictures."""
    if "drawing" in request.fixturenames:
        return

    def write_bundle(result, folder):
        names = ["report.html", "summary.png"]
        if isinstance(result, shapalign.Comparison):
            names = ["comparison.html"]
        elif result.shap_values is not None:
            names.append("shap_values.csv")
        for name in names:
            (folder / name).write_text(str(result))

    monkeypatch.setattr("mlflow_shapalign.report.bundle.write_bundle", write_bundle)


@pytest.fixture
def drawing():
    """Keep the real report and plots."""


@pytest.fixture
def hook(store):
    """The hook, switched on with a hold-out. Gives the store's client."""
    shapalign.autolog(eval_data=(X, y), **QUICK)
    return store


@pytest.fixture(scope="session")
def analyses():
    """Analyses of models that rely on the features a and b."""
    return {name: shapalign.analyze(relying_on(name), X, y, **QUICK) for name in "ab"}


@pytest.fixture
def warned():
    """The warnings that the plugin logs during the test."""
    messages = []
    handler = logging.Handler(logging.WARNING)
    handler.emit = lambda record: messages.append(record.getMessage())
    logger = logging.getLogger("mlflow.shapalign")
    logger.addHandler(handler)
    yield messages
    logger.removeHandler(handler)


@pytest.fixture
def analysed(monkeypatch):
    """The models that `analyze` is called with during the test."""
    from mlflow_shapalign.analysis import analyze as module

    models, analyze = [], module.analyze

    def counted(model, *args, **kwargs):
        models.append(model)
        return analyze(model, *args, **kwargs)

    monkeypatch.setattr(module, "analyze", counted)
    return models
