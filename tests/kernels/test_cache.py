"""Compiled kernels on disk: reused when they are current, and never otherwise."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.tree import DecisionTreeClassifier

import mlflow_shapalign
from mlflow_shapalign import clock
from mlflow_shapalign.kernels import cache
from mlflow_shapalign.kernels.compiling import kernel
from mlflow_shapalign.kernels.warm_up import warm_up_calls
from tests.cases import independent_features

PACKAGE = Path(mlflow_shapalign.__file__).parent


def double(number):
    return 2 * number


def compiles():
    """Whether a new process would have to compile the kernel."""
    fresh = kernel(double)
    assert fresh(21) == 42
    return not fresh.stats.cache_hits


@pytest.fixture
def cached_file(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert compiles()
    [file] = (path for path in tmp_path.rglob("*") if path.is_file())
    return file


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:500] + bytes([data[500] ^ 1]) + data[501:],
    ],
    ids=["emptied", "cut short", "one bit"],
)
def test_a_damaged_file_is_rebuilt(cached_file, damage):
    assert not compiles()
    cached_file.write_bytes(damage(cached_file.read_bytes()))
    assert compiles()
    assert not compiles()


def test_a_file_that_cannot_be_read_or_written_is_done_without(cached_file):
    cached_file.unlink()
    cached_file.mkdir()
    assert compiles()


def test_compiling_is_off_the_clock(cached_file):
    cached_file.unlink()
    fresh, started, paused = kernel(double), clock.now(), clock.paused_seconds()
    fresh(1)
    compiling = fresh.get_metadata(fresh.signatures[0])["timers"]["compiler_lock"]
    assert clock.paused_seconds() - paused >= compiling
    assert clock.now() >= started


def test_an_edited_helper_or_another_release_is_compiled_afresh(tmp_path):
    copy = tmp_path / PACKAGE.name
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
    header = "from mlflow_shapalign.kernels.compiling import inlined, kernel\n"
    (copy / "kernels/outer.py").write_text(
        f"{header}from .helper import helper\n@kernel\ndef outer(): return helper()"
    )

    def run(helper_gives):
        (copy / "kernels/helper.py").write_text(
            f"{header}@inlined\ndef helper(): return {helper_gives}"
        )
        code = "from mlflow_shapalign.kernels.outer import outer\n"
        code += "print(outer(), len(outer.stats.cache_hits))"
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        command = [sys.executable, "-B", "-c", code]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    assert [run(1), run(1), run(2)] == ["1 0", "1 1", "2 0"]
    (copy / "version.py").write_text("__version__ = '99'")
    assert run(2) == "2 0"


def test_the_stamp_covers_every_module_that_kernels_take_code_or_constants_from():
    imported = {
        node.module
        for source in (PACKAGE / "kernels").rglob("*.py")
        for node in ast.walk(ast.parse(source.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("mlflow_shapalign.")
    }
    never_compiled = {f"mlflow_shapalign.{name}" for name in ("data", "locks", "version")}
    for module in imported - never_compiled:
        path = PACKAGE.parent / module.replace(".", "/")
        assert path.with_suffix(".py") in cache.SOURCES or path / "__init__.py" in cache.SOURCES


def test_the_warm_up_calls_every_kernel_with_the_types_of_an_analysis():
    def signatures():
        modules = [module for name, module in sys.modules.items() if "shapalign.kernels" in name]
        return {
            (name, signature)
            for module in modules
            for name, one in vars(module).items()
            if isinstance(getattr(one, "_cache", None), cache.KernelCache)
            for signature in one.signatures or [None]
        }

    for call in warm_up_calls():
        call()
    warmed = signatures()
    X, y = independent_features(0, rows=200, columns=6)
    X = X.assign(twin=X.x0)
    for model in (DecisionTreeClassifier(), CalibratedClassifierCV(DecisionTreeClassifier(), cv=2)):
        mlflow_shapalign.analyze(model.fit(X, y > 0), X[:50], y[:50] > 0)
    assert signatures() == warmed
    assert all(signature for _, signature in warmed)
