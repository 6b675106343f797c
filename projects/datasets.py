"""The papers' data: read from a path, or downloaded once and checked by sha256."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import pandas as pd
import pooch

_GITHUB = "https://raw.githubusercontent.com"
_IBM = f"{_GITHUB}/IBM/employee-attrition-aif360/13287d5f717dc978eda249aef4665e04c7cec8b0/data"
_SHAP = f"{_GITHUB}/shap/shap/df974a1966294b9c7acebb1373fd6dc5445d1d3d/data"


@dataclass(frozen=True)
class PinnedFile:
    folder_url: str
    name: str
    sha256: str

    def read(self, path: str, needed: list[str], **read_csv: Any) -> pd.DataFrame:
        """Read the file, or the folder's file, at `path`. Without a path, download it."""
        file = self._at(Path(path).expanduser()) if path else self._download()
        try:
            table = pd.read_csv(file, **read_csv)
        except ValueError as error:
            raise click.ClickException(f"{file} is not a CSV file: {error}") from None
        if missing := [column for column in needed if column not in table]:
            raise click.ClickException(f"{file} lacks the columns {missing}. Give {self.name}.")
        return table

    def _at(self, path: Path) -> Path:
        file = path / self.name if path.is_dir() else path
        if not file.is_file():
            raise click.ClickException(f"There is no file {file}. Leave out --data to download it.")
        if pooch.file_hash(str(file)) != self.sha256:
            click.echo(f"{file} is not the pinned {self.name}, so figures may differ.", err=True)
        return file

    def _download(self) -> Path:
        url, cache = f"{self.folder_url}/{self.name}", pooch.os_cache("mlflow-shapalign")
        try:
            return Path(pooch.retrieve(url, f"sha256:{self.sha256}", self.name, cache))
        except (OSError, ValueError) as error:  # no connection, or another checksum
            raise click.ClickException(
                f"Could not download {url}: {error}\nGet the file yourself and give --data."
            ) from None


ATTRITION = PinnedFile(
    _IBM, "emp_attrition.csv", "a5c31e38bd7fafc9bc333884eb181b06b41b8e5e488e8f7ccb27199fb3be7659"
)
NHANES_X = PinnedFile(
    _SHAP,
    "NHANESI_subset_X.csv",
    "cef5336deb83640da63adb3a36ddd436da49f685480c87a37c8b2959602bcb99",
)
NHANES_Y = PinnedFile(
    _SHAP,
    "NHANESI_subset_y.csv",
    "a26b0d295c0bbad0aa8034be8598274e35bd43c98e5a25cfcb407453cae4d7aa",
)
