import logging
import shutil
from contextlib import suppress
from hashlib import sha256
from uuid import uuid4

import pytest
from urllib3.util import Retry

import mlflow_shapalign as shapalign
from mlflow_shapalign.report import bundle
from tests.tracking.cases import QUICK, X, relying_on, y
from tests.tracking.fixtures import tracking_to
from tests.tracking.proxy import proxy_to


@pytest.fixture(scope="session")
def written_reports(tmp_path_factory):
    return tmp_path_factory.mktemp("reports")


@pytest.fixture(autouse=True)
def cached_reports(written_reports, monkeypatch):
    """The real report writer, run once for results that differ only in timings and identity."""
    write_bundle = bundle.write_bundle

    def cached(result, folder, identity=None):
        content = result.model_dump_json(exclude={"scope": {"seconds"}})
        written = written_reports / sha256(content.encode()).hexdigest()
        if not written.exists():
            write_bundle(result, folder, identity)
            draft = shutil.copytree(folder, written_reports / uuid4().hex)
            with suppress(OSError):  # another thread has written the same report
                draft.rename(written)
        shutil.copytree(written, folder, dirs_exist_ok=True)

    monkeypatch.setattr(bundle, "write_bundle", cached)


@pytest.fixture
def hook(store):
    """The hook, switched on with a hold-out. Gives the store's client."""
    shapalign.autolog(eval_data=(X, y), **QUICK)
    return store


@pytest.fixture
def proxy(server, tmp_path, monkeypatch):
    """Tracking to a real server behind a proxy. Waits between retries are noted, not made."""
    monkeypatch.chdir(tmp_path)
    with proxy_to(server) as proxy, tracking_to(proxy.url, uuid4().hex):
        proxy.waits = []

        def note(retry, response=None):
            obeyed = retry.respect_retry_after_header and response
            proxy.waits.append(
                retry.get_retry_after(response) if obeyed else retry.get_backoff_time()
            )

        monkeypatch.setattr(Retry, "sleep", note)
        yield proxy
        proxy.fault = lambda path: None


@pytest.fixture(scope="session")
def analyses():
    """Analyses of models that rely on the features a and b."""
    return {name: shapalign.analyze(relying_on(name), X, y, **QUICK) for name in "ab"}


@pytest.fixture
def warned():
    """The warnings that the plugin logs during the test, apart from an analysis's own outcome."""
    messages = []
    handler = logging.Handler(logging.WARNING)
    handler.emit = lambda record: messages.append(record.getMessage())
    handler.addFilter(lambda record: record.funcName != "log_outcome")
    logger = logging.getLogger("mlflow.shapalign")
    logger.addHandler(handler)
    yield messages
    logger.removeHandler(handler)


@pytest.fixture
def analysed(monkeypatch):
    """The models that are analysed during the test."""
    from mlflow_shapalign.analysis import analyze as module

    models, analyze = [], module.analyze_dataset

    def counted(model, *args, **kwargs):
        models.append(model)
        return analyze(model, *args, **kwargs)

    monkeypatch.setattr(module, "analyze_dataset", counted)
    return models
