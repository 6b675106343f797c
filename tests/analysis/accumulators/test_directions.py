import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor

import mlflow_shapalign as shapalign
from mlflow_shapalign.analysis.accumulators.directions import directions

QUICK = {"n_repeats": 1, "background_size": 100, "time_limit": None}


@pytest.fixture(scope="module")
def sentences():
    rng, rows = np.random.default_rng(0), 4000
    names = ["up", "down", "hill", "valley", "wave", "gaps", "left", "right"]
    X = pd.DataFrame(rng.uniform(-1, 1, (rows, len(names))), columns=names)
    X["plan"] = pd.Categorical(rng.choice(["Monthly", "One year", "Two years"], rows))
    X["flag"] = rng.random(rows) < 0.3
    X.loc[rng.random(rows) < 0.2, "gaps"] = np.nan
    y = X.up - X.down - 2 * X.hill**2 + 2 * X.valley**2 + np.sin(7 * X.wave) + X.flag
    y += X.gaps.fillna(3) + 1.5 * (X.plan == "Monthly") + 3 * np.sign(X.left * X.right)
    model = LGBMRegressor(n_estimators=150, learning_rate=0.2, verbose=-1).fit(X[:3000], y[:3000])
    return shapalign.analyze(model, X[3000:], y[3000:], **QUICK).directions.set_index("feature")


@pytest.mark.parametrize(
    ("feature", "text"),
    [
        ("up", "rises with up"),
        ("down", "falls with down"),
        ("hill", "rises with hill, then falls"),
        ("valley", "falls with valley, then rises"),
        ("gaps", "rises with gaps; highest when gaps is missing"),
        ("plan", "highest for plan = Monthly"),
        ("flag", "higher for flag = True"),
        ("wave", ""),
        ("left", ""),  # its direction depends on `right`
    ],
)
def test_a_known_shape_gets_its_sentence(sentences, feature, text):
    assert sentences.loc[feature, "text"] == text
    assert feature not in sentences.loc[feature, "brief"]


@pytest.mark.parametrize("kind", ["bin", "category"])
@pytest.mark.parametrize("levels", [2, 4, 10])
def test_noise_seldom_gets_a_sentence(kind, levels):
    curves, rows = 400, 10
    values = np.random.default_rng(levels).normal(size=(curves * levels, rows))
    mean, margin = values.mean(axis=1), 2.262 * values.std(axis=1, ddof=1) / rows**0.5
    level = np.tile(np.arange(levels), curves)
    effects = pd.DataFrame(
        {
            **{"feature": "x", "output": np.repeat(np.arange(curves), levels), "kind": kind},
            **{"level": level.astype(str), "start": level, "end": level + 1, "rows": rows},
            **{"effect": mean, "low": mean - margin, "high": mean + margin},
            "spread": values.std(axis=1),
        }
    )
    assert (directions(effects)["text"] != "").mean() < 0.05


def test_the_class_that_a_feature_moves_most_comes_first():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(900, 2)), columns=["a", "b"])
    y = np.where(X.a > 0.5, "high a", np.where(X.b > 0, "high b", "low b"))
    model = LGBMClassifier(n_estimators=20, verbose=-1).fit(X[:600], y[:600])
    found = shapalign.analyze(model, X[600:], y[600:], **QUICK).directions
    assert list(found.query("feature == 'a'").iloc[0][["output", "text"]]) == [
        "high a",
        "rises with a",
    ]
    of_b = found.query("feature == 'b'").set_index("output")["text"]
    assert list(of_b[["high b", "low b"]]) == ["rises with b", "falls with b"]
