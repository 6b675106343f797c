"""The NHANES I rows, their groups, and the two forms in which a model sees them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import click
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split

from projects.datasets import NHANES_X, NHANES_Y

# The paper's text names the members of the first two. The others are inferred from their labels.
GROUPS = {
    "Blood pressure": ["Systolic BP", "Diastolic BP", "Pulse pressure"],
    "Cardiovascular risk": ["BMI", "Serum Cholesterol", "Race"],
    "SES": ["Poverty index"],
    "Iron": ["Serum Iron", "TS", "TIBC"],
    "Nutrition": ["Serum Albumin", "Serum Protein", "Serum Magnesium", "Red blood cells"],
}
_GROUPED = [column for members in GROUPS.values() for column in members]


@dataclass(frozen=True)
class Cohort:
    """A label is the years to death, or minus the years for which a survivor was followed."""

    X_train: pd.DataFrame
    X_test: pd.DataFrame
    y_train: pd.Series
    y_test: pd.Series

    @classmethod
    def read(cls, folder: str, seed: int) -> Self:
        """Split 80/20, and fill gaps with the training mean beside an indicator column."""
        if Path(folder).is_file():
            raise click.ClickException(
                f"--data is the folder with {NHANES_X.name} and {NHANES_Y.name}, not a file."
            )
        X = NHANES_X.read(folder, _GROUPED, index_col=0)
        y = NHANES_Y.read(folder, ["y"], index_col=0)["y"]
        if not X.index.equals(y.index):
            raise click.ClickException(f"{NHANES_X.name} and {NHANES_Y.name} hold different rows.")
        X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=seed)
        imputer = SimpleImputer(add_indicator=True).set_output(transform="pandas").fit(X_train)
        X_train, X_test = (
            imputer.transform(part).rename(columns=_indicator_name) for part in (X_train, X_test)
        )
        return cls(X_train, X_test, y_train, y_test)

    @property
    def groups(self) -> dict[str, list[str]]:
        """The paper's groups. Every other column is named too, so that it stays alone."""
        return GROUPS | {column: [column] for column in self.X_train if column not in _GROUPED}

    def aggregated(self) -> Self:
        """One column per group: the sum of its standardised members."""
        mean, sd = self.X_train.mean(), self.X_train.std()

        def aggregate(X: pd.DataFrame) -> pd.DataFrame:
            standard = (X - mean) / sd
            sums = {name: standard[members].sum(axis=1) for name, members in GROUPS.items()}
            return X.drop(columns=_GROUPED).assign(**sums)

        X_train, X_test = aggregate(self.X_train), aggregate(self.X_test)
        return type(self)(X_train, X_test, self.y_train, self.y_test)


def _indicator_name(column: str) -> str:
    feature = column.removeprefix("missingindicator_")
    return column if feature == column else f"{feature} missing"
