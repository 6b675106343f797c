"""Options that several commands share. Empty text means "not given", as in an MLproject file."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mlflow_shapalign.cli.command import progress
from mlflow_shapalign.settings import GATE_SETTINGS, Settings, describe_setting

if TYPE_CHECKING:
    from mlflow_shapalign.datafile import DataFiles

Decorator = Callable[[Any], Any]

_SETTINGS = {
    name: field
    for name, field in Settings.model_fields.items()
    if name not in ("compare_to", *GATE_SETTINGS)  # these are for comparisons
}
_BATCH_SETTINGS = ("max_rows", "time_limit", "random_state")
_FILE_OPTIONS = {
    "data": {"metavar": "FILE", "help": "The rows: Parquet, CSV, TSV or Excel."},
    "target": {"metavar": "COLUMN", "multiple": True, "help": "The label. Repeat it for several."},
    "background": {"metavar": "FILE", "help": "Training rows. Default: the hold-out."},
    "encoding": {"metavar": "NAME", "help": "Of a text file, such as cp1252. Default: UTF-8."},
    "decimal": {"type": click.Choice(".,"), "help": "The decimal mark, where it is in doubt."},
    "sheet": {"metavar": "NAME", "help": "The Excel sheet, where several have the columns."},
}

tracking_uri = click.option(
    "--tracking-uri", metavar="URI", help="The MLflow store. Default: MLFLOW_TRACKING_URI."
)
output = click.option("--output", metavar="FOLDER", help="Also write the report and tables here.")
no_log = click.option("--no-log", is_flag=True, help="Write nothing to MLflow.")


def data_and_settings(*, required: bool) -> Decorator:
    """The options that `open_files` and `settings_of` read."""
    return _options([*_FILE_OPTIONS], ("data", "target") if required else (), [*_SETTINGS])


def batch_file_and_settings(function: Any) -> Any:
    """The options that `open_batch` and `settings_of` read."""
    files = [name for name in _FILE_OPTIONS if name != "background"]
    return _options(files, ("data",), _BATCH_SETTINGS)(function)


def _options(files: list[str], needed: tuple[str, ...], settings: Sequence[str]) -> Decorator:
    options = [
        click.option(f"--{name}", required=name in needed, **_FILE_OPTIONS[name])  # type: ignore[arg-type]
        for name in files
    ]
    options += map(_setting_option, settings)

    def decorate(function: Any) -> Any:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def gate(function: Any) -> Any:
    """The options that `gate_settings` reads."""
    fields = Settings.model_fields
    accept = f"{fields['accept'].description} Repeat it, or use commas."
    function = click.option("--accept", metavar="NAME", multiple=True, help=accept)(function)
    tolerance = fields["score_tolerance"].description
    return click.option("--score-tolerance", metavar="SHARE", help=tolerance)(function)


def gate_settings(score_tolerance: str | None, accept: tuple[str, ...]) -> Settings:
    """The gate's settings on the command line, over those in the environment."""
    chosen = {"score_tolerance": score_tolerance, "accept": ",".join(filter(None, accept))}
    return Settings.from_environment(**given(chosen))


def _setting_option(name: str) -> Decorator:
    field, flag = _SETTINGS[name], "--" + name.replace("_", "-")
    if field.annotation is bool:
        return click.option(flag, is_flag=True, help=field.description)
    return click.option(flag, metavar="VALUE", help=describe_setting(name))


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value and value != ("",)}


def settings_of(options: dict[str, Any]) -> Settings:
    """The settings on the command line, over those in the environment."""
    chosen = {name: value for name, value in given(options).items() if name in _SETTINGS}
    return Settings.from_environment(**chosen)


def open_files(options: dict[str, Any]) -> DataFiles:
    if missing := [name for name in ("data", "target") if name not in given(options)]:
        raise click.UsageError(f"Missing option '--{missing[0]}'.")
    return _opened(options, options["target"], options["background"], [])


def open_batch(options: dict[str, Any], features: list[str]) -> DataFiles:
    """A file whose labels are optional. The features' names then show where its header is."""
    return _opened(options, given(options).get("target", ()), None, features)


def _opened(
    options: dict[str, Any], targets: Sequence[str], background: str | None, features: list[str]
) -> DataFiles:
    progress(f"Reading {options['data']}")
    from mlflow_shapalign.datafile import DataFiles, Dialect

    dialect = Dialect(options["encoding"], options["decimal"], options["sheet"])
    return DataFiles.open(options["data"], targets, background, dialect, features)


def output_folder(name: str | None) -> Path | None:
    """Make the folder now, so that a bad path fails before the analysis and not after it."""
    if not name:
        return None
    Path(name).mkdir(parents=True, exist_ok=True)
    return Path(name)
