"""`nox` runs the tests on each supported Python, pandas 2 and 3, and the lowest versions."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import nox

nox.options.default_venv_backend = "uv"
nox.options.sessions = ["oldest", "autogluon", "newest"]


def _test(session: nox.Session, *install: str) -> None:
    session.install("--compile-bytecode", *install)
    session.run("pytest", "-n", "auto", "--dist", "worksteal", "-q", *session.posargs)


@nox.session(python="3.11")
def oldest(session: nox.Session) -> None:
    """The lowest versions that pyproject.toml allows."""
    # MLflow 3.1 does not cap SQLAlchemy, and cannot import 2.1.
    _test(session, "--resolution", "lowest-direct", "-e", ".[test]", "sqlalchemy>=2.0.36,<2.1")


@nox.session(python="3.12")
def autogluon(session: nox.Session) -> None:
    """The newest versions that AutoGluon allows, which means pandas 2. It runs the studies."""
    _test(session, "-e", ".[test,projects]")


@nox.session(python="3.13")
def newest(session: nox.Session) -> None:
    """The newest of everything, with pandas 3."""
    _test(session, "-e", ".[test]", "pandas>=3")


@nox.session(python="3.12")
def lint(session: nox.Session) -> None:
    """Style on all code, types on the source, and the layers."""
    session.install("-e", ".", "--group", "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports")


@nox.session(python="3.13")
@nox.parametrize("source", ["wheel", "git"])
def installed(session: nox.Session, source: str) -> None:
    """The demo runs from a clean install outside the checkout, with no home folder to write to."""
    scratch = Path(session.create_tmp()).resolve()
    if source == "wheel":
        session.run("uv", "build", "-q", "--wheel", "--out-dir", str(scratch), external=True)
        session.install(str(next(scratch.glob("*.whl"))))
    else:
        session.install(f"git+{Path.cwd().as_uri()}")
    package = next(
        Path(session.virtualenv.location).resolve().rglob("site-packages/mlflow_shapalign")
    )
    if not (package / "py.typed").exists():
        session.error("py.typed is not installed")
    # Permissions do not bind root, so files stand where the cache folders would go.
    for folder in [path.parent for path in package.rglob("__init__.py")]:
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        (folder / "__pycache__").touch()
    with TemporaryDirectory() as outside, session.chdir(outside):
        session.run(
            "shapalign", "demo", env={"HOME": os.devnull, "MLFLOW_DISABLE_TELEMETRY": "true"}
        )
