"""Everyday classifiers with their default settings, fitted on public tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

from projects import public_data

# Each table, with the two columns whose ratio one of the pipelines adds.
TABLES = {
    "credit_card": ("income", "age"),
    "lending_club": ("funded_amnt", "annual_inc"),
    "health_insurance": ("husby", "experience"),
}


@dataclass(frozen=True)
class Case:
    table: str
    name: str
    model: Any
    train: pd.DataFrame
    X: pd.DataFrame  # held out
    y: pd.Series


def cases(table: str) -> Iterator[Case]:
    X, y = public_data.load(table, most_rows=10**6)
    train, X, labels, y = train_test_split(X, y, test_size=0.3, random_state=0)
    for name, model in _models(train, *TABLES[table]).items():
        yield Case(table, name, model.fit(train, labels), train, X, y)


def _models(rows: pd.DataFrame, numerator: str, denominator: str) -> dict[str, Any]:
    text = list(rows.select_dtypes("category"))

    def booster() -> Any:
        return LGBMClassifier(n_jobs=1, random_state=0, verbose=-1)

    def forest() -> Any:
        codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
        steps = make_column_transformer((codes, text), remainder="passthrough")
        return make_pipeline(steps, RandomForestClassifier(random_state=0))

    def on_one_hot(model: Any) -> Any:
        one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        return make_pipeline(
            make_column_transformer((one_hot, text), remainder=StandardScaler()), model
        )

    def logistic() -> Any:
        return on_one_hot(LogisticRegression(max_iter=1000))

    ratio = FunctionTransformer(_with_ratio, kw_args={"top": numerator, "bottom": denominator})
    voters = [("booster", booster()), ("forest", forest()), ("logistic", logistic())]
    return {
        "LightGBM": booster(),
        "random forest": forest(),
        "logistic Pipeline": logistic(),
        "CatBoost with categories": CatBoostClassifier(
            300, cat_features=text, thread_count=1, verbose=0, allow_writing_files=False
        ),
        "calibrated LightGBM": CalibratedClassifierCV(booster()),
        "soft vote": VotingClassifier(voters, voting="soft"),
        "Pipeline with a ratio": make_pipeline(ratio, booster()),
        "neural network": on_one_hot(MLPClassifier(early_stopping=True, random_state=0)),
    }


def _with_ratio(rows: pd.DataFrame, top: str, bottom: str) -> pd.DataFrame:
    return rows.assign(ratio=rows[top] / (1 + rows[bottom].abs()))
