"""Compiling and importing while the model trains. One tiny kernel stands in for the real ones."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import mlflow_shapalign
from tests.tracking.cases import run_script

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it compiles in the foreground")

# It notes each process that gets as far as compiling, and then waits for the file "go".
WARM_UP = """
import os, pathlib, time
from mlflow_shapalign.kernels import cache
from mlflow_shapalign.kernels.compiling import kernel

@kernel
def answer():
    return 42

def warm_up_calls():
    if cache.is_compiler:
        pathlib.Path(f"compiler-{os.getpid()}").touch()
        while not os.path.exists("go"):
            time.sleep(0.02)
    yield answer
"""
START = """
import os, pathlib, signal, sys, threading, time, psutil
from mlflow_shapalign.tracking.autolog import head_start

def wait_for(condition):
    while not condition():
        time.sleep(0.02)

def compiler_runs():
    return list(pathlib.Path().glob("compiler-*"))

def finish():
    head_start._current.thread.join()
    assert not psutil.Process().children()
    from mlflow_shapalign.kernels.warm_up import answer
    assert answer.stats.cache_hits and not answer.stats.cache_misses

signal.alarm(240)
head_start._MODULES = ()
head_start.start()
"""


class Container:
    """A copy of the package with no caches, and folders of its own."""

    def __init__(self, root):
        self.root, self.temporary = root, root / "tmp"
        self.kernels = root / "mlflow_shapalign/kernels"
        package = Path(mlflow_shapalign.__file__).parent
        shutil.copytree(package, self.kernels.parent, ignore=shutil.ignore_patterns("__pycache__"))
        (self.kernels / "warm_up.py").write_text(WARM_UP)
        self.temporary.mkdir()
        self.environment = os.environ | {"PYTHONPATH": str(root), "TMPDIR": str(self.temporary)}
        for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"):
            self.environment.pop(name, None)

    def make_read_only(self):
        (self.kernels / "__pycache__").touch()  # permissions would not bind root
        self.environment["HOME"] = os.devnull

    def start(self, script):
        command = [sys.executable, "-c", START + script]
        return subprocess.Popen(command, cwd=self.root, env=self.environment)

    @property
    def compilers(self):
        return [int(path.name.partition("-")[2]) for path in self.root.glob("compiler-*")]

    def assert_nothing_is_left(self):
        for _ in range(1000):
            if not any(map(is_running, self.compilers)):
                break
            time.sleep(0.05)
        assert not any(map(is_running, self.compilers))
        assert not list(self.temporary.iterdir())


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def container(tmp_path):
    return Container(tmp_path / "container")


def test_many_workers_share_one_compiler(container):
    script = """
wait_for(lambda: head_start._current.compiler and compiler_runs())
time.sleep(0.5)
pathlib.Path(f"ready-{os.getpid()}").touch()
wait_for(lambda: len(list(pathlib.Path().glob("ready-*"))) == 3)
pathlib.Path("go").touch()
finish()
"""
    workers = [container.start(script) for _ in range(3)]
    assert [worker.wait() for worker in workers] == [0, 0, 0]
    assert len(container.compilers) == 1
    container.assert_nothing_is_left()


def test_with_nowhere_to_cache_an_early_analysis_waits_for_the_compiler(container):
    container.make_read_only()
    script = """
wait_for(compiler_runs)
from mlflow_shapalign.kernels.warm_up import answer
threading.Timer(0.3, pathlib.Path("go").touch).start()
assert answer() == 42
finish()
"""
    assert container.start(script).wait() == 0
    container.assert_nothing_is_left()


@pytest.mark.parametrize(
    "ending", ["sys.exit()", "os.kill(os.getpid(), signal.SIGKILL)", "head_start.stop()"]
)
def test_an_early_end_leaves_nothing_behind(container, ending):
    container.make_read_only()
    container.start(f"wait_for(compiler_runs)\n{ending}").wait()
    assert container.compilers
    container.assert_nothing_is_left()


def test_a_child_forked_at_any_moment_can_import_and_compile(container):
    script = """
import warnings
warnings.simplefilter("ignore", DeprecationWarning)

def fork():
    if not (child := os.fork()):
        signal.alarm(200)
        from mlflow_shapalign.kernels.warm_up import answer
        pathlib.Path("go").touch()
        os._exit(answer() != 42)
    return child

children = []
for module in ("numba", "mlflow_shapalign.kernels.background", "mlflow_shapalign.kernels.warm_up"):
    wait_for(lambda: module in sys.modules)
    children.append(fork())
assert [os.waitpid(child, 0)[1] for child in children] == [0, 0, 0]
finish()
"""
    assert container.start(script).wait() == 0
    container.assert_nothing_is_left()


WITH_THE_HOOK = """
import json, sys, threading, mlflow, mlflow.lightgbm
from tests.tracking.cases import X, log, log_input, relying_on, status, y

def head_starts():
    return [thread for thread in threading.enumerate() if "shapalign" in thread.name]

def prepared():
    kernels = [
        (name, len(one.signatures))
        for module in list(sys.modules) if module.startswith("mlflow_shapalign.kernels")
        for name, one in vars(sys.modules[module]).items() if hasattr(one, "overloads")
    ]
    heavy = ("numba", "matplotlib", "jinja2")
    return {*kernels, *(name for name in sys.modules if name.split(".")[0] in heavy)}

relying_on("a")
assert not head_starts() and "numba" not in sys.modules
SWITCH
with mlflow.start_run():
    [thread] = head_starts()
    thread.join()
    log_input()
    before = prepared()
    assert status(log()) == "complete"
print(json.dumps(sorted(map(str, prepared() - before))))
"""


@pytest.mark.parametrize(
    ("switch", "variable"), [("import mlflow_shapalign; mlflow_shapalign.autolog()", ""), ("", "1")]
)
def test_the_first_analysis_has_nothing_to_compile_or_import(store, switch, variable):
    root = str(Path(__file__).parents[3])
    script = WITH_THE_HOOK.replace("SWITCH", switch)
    done = run_script(script, MLFLOW_SHAPALIGN=variable, PYTHONPATH=root)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == []
