"""Process-wide test settings. They must be in place before MLflow or a model library loads."""

import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["DO_NOT_TRACK"] = "true"
# Test workers fill the cores already, and OpenMP threads that spin on a busy core take minutes.
os.environ.setdefault("OMP_THREAD_LIMIT", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

pytest_plugins = ["tests.tracking.fixtures"]
# A shell ignores Ctrl-C in its background jobs, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_folder():
    """The folder with the papers' data sets."""
    folder = os.environ.get("SHAPALIGN_DATA_DIR")
    if not folder:
        pytest.skip("set SHAPALIGN_DATA_DIR to a folder with the papers' data sets")
    return Path(folder)
