"""What every command does alike: its two output streams, its errors and its exit code."""

import io
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import wraps
from typing import Any

import click
from pydantic_core import to_json

from mlflow_shapalign.errors import ShapAlignError

CHANGED, ERROR = 1, 2


@dataclass(frozen=True)
class Reply:
    text: str
    data: Any  # for --json
    exit_code: int = 0


def command(work: Callable[..., Reply]) -> click.Command:
    """Make a command with `--json`. Only its reply reaches stdout."""

    @wraps(work)
    def run(as_json: bool, **options: Any) -> None:
        os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        # After a crash or Ctrl-C, Python and click would exit with 1, our code for a change.
        try:
            with redirect_stdout(sys.stderr):  # keep what MLflow or a model prints out of the reply
                reply = work(**options)
            click.echo(to_json(reply.data, inf_nan_mode="null") if as_json else reply.text)
        except click.UsageError:
            raise
        except (ShapAlignError, OSError) as error:
            progress(f"Error: {error}")
        except KeyboardInterrupt:
            progress("Interrupted.")
        except Exception:
            traceback.print_exc()
        else:
            sys.exit(reply.exit_code)
        sys.exit(ERROR)

    as_json = click.option("--json", "as_json", is_flag=True, help="Print only JSON on stdout.")
    return as_json(click.command()(run))


def progress(message: str) -> None:
    click.echo(message, err=True)
