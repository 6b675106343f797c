"""`nox` runs the tests on every supported Python, with pandas 2 and 3, and on the lowest versions."""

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
    """The newest versions that AutoGluon allows, which means pandas 2."""
    _test(session, "-e", ".[test,autogluon]")


@nox.session(python="3.13")
def newest(session: nox.Session) -> None:
    """The newest of everything, with pandas 3."""
    _test(session, "-e", ".[test]", "pandas>=3")
