"""Telling whether an import is under way."""

import subprocess
import sys

SCRIPT = """
import importlib, pathlib, sys, tempfile, threading
import lightgbm, mlflow
from mlflow_shapalign.locks import any_thread_is_importing, is_importing

sys._current_frames = None  # walking another thread's frames can crash Python 3.11
inside, release = threading.Event(), threading.Event()
with tempfile.TemporaryDirectory() as folder:
    sys.path.insert(0, folder)
    pathlib.Path(folder, "slow.py").write_text(
        "import __main__ as m; own = m.is_importing(); m.inside.set(); m.release.wait()"
    )
    pathlib.Path(folder, "broken.py").write_text("raise ValueError")
    try:
        importlib.import_module("broken")
    except ValueError as error:
        kept = error
    assert not any_thread_is_importing()
    thread = threading.Thread(target=importlib.import_module, args=["slow"], daemon=True)
    thread.start()
    inside.wait()
    assert any_thread_is_importing() and not is_importing()
    release.set()
    thread.join()
assert sys.modules["slow"].own and not any_thread_is_importing()
print("done")
"""


def test_an_import_is_seen_only_while_it_runs():
    assert "done" in subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)
