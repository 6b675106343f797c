"""The paper's data and model."""

from dataclasses import dataclass
from typing import Any, Self

import click
import pandas as pd
from sklearn.model_selection import train_test_split

from projects.datasets import ATTRITION

TARGET = "Attrition"
_L1_PENALTIES = (0.1, 1.0, 5.0)  # the paper has three, and gives no values


@dataclass(frozen=True)
class Employees:
    raw: pd.DataFrame  # without the target and the constant columns
    X: pd.DataFrame  # one-hot
    left: pd.Series  # 1 for attrition
    train: pd.Index
    test: pd.Index

    @classmethod
    def read(cls, path: str, seed: int) -> Self:
        table = ATTRITION.read(path, [TARGET, "EnvironmentSatisfaction", "JobRole"])
        left = table.pop(TARGET).eq("Yes").astype(int)
        if left.nunique() < 2:
            raise click.ClickException(f"{TARGET} must hold both Yes and No.")
        raw = table.loc[:, table.nunique() > 1]
        train, test = train_test_split(raw.index, test_size=0.2, random_state=seed)
        return cls(raw, pd.get_dummies(raw, dtype=int), left, train, test)

    @property
    def test_labels(self) -> pd.Series:
        """A row without a label is explained but not scored: SHAP on all rows, PFI on the test."""
        return self.left.where(self.left.index.isin(self.test))

    def fit(self, folder: str, folds: int, seed: int) -> Any:
        """A weighted ensemble of three bagged LightGBM configurations, kept in `folder`."""
        try:
            from autogluon.tabular import TabularPredictor
        except ImportError as error:
            raise click.ClickException(
                f"This study needs AutoGluon ({error}). Run: pip install '.[projects]'"
            ) from None
        predictor = TabularPredictor(TARGET, path=folder, verbosity=0)
        return predictor.fit(
            self.X.join(self.left).loc[self.train],
            hyperparameters={"GBM": [{"lambda_l1": l1} for l1 in _L1_PENALTIES]},
            num_bag_folds=folds,
            ag_args_ensemble={
                "fold_fitting_strategy": "sequential_local",
                "model_random_seed": seed,
            },
        )
