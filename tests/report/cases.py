"""Analyses of real models, one for each shape that a report must handle. Each is made once."""

from functools import cache

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.dummy import DummyRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import mlflow_shapalign as shapalign
from mlflow_shapalign.results.identity import GateOutcome, Identity

AWKWARD_NAMES = [
    '<script>document.title="run"</script>',
    '"><img src=x onerror=alert(1)>',
    "in $ or $\\nocommand{",
    "=1+1",
    "@SUM(A1);=2+2",
    "{{ 7 * 7 }}",
    "年齢と勤続年数",
    "доход\nв месяц",
    "a very long name " * 20 + "one",
    "a very long name " * 20 + "two",
]
AWKWARD_LABELS = ["<b>low</b>", "$x^$", "+高"]


def boosted(kind, X, y):
    return kind(n_estimators=20, num_leaves=8, min_child_samples=5, verbose=-1).fit(X, y)


def normal(rows, columns):
    values = np.random.default_rng(0).normal(size=(rows, columns))
    return pd.DataFrame(values).add_prefix("f")


def held_out(fit, X, y, *, labelled=True, **settings):
    """Fit on every other row, and analyse on the rest."""
    model = fit(X[::2], y[::2])
    settings = {"n_repeats": 2, "background_size": 50, "time_limit": None} | settings
    return shapalign.analyze(model, X[1::2], y[1::2] if labelled else None, **settings)


def classifier(X, y):
    return boosted(LGBMClassifier, X, y)


def regressor(X, y):
    return boosted(LGBMRegressor, X, y)


def tree(X, y):
    return DecisionTreeRegressor(max_depth=5, random_state=0).fit(X, y)


def cancer():
    return load_breast_cancer(return_X_y=True, as_frame=True)


def independent(columns, rows=400):
    X = normal(rows, columns)
    return X, X.iloc[:, :3] @ np.array([3.0, 2.0, 1.0])[:columns]


def awkward():
    X = normal(600, len(AWKWARD_NAMES)).set_axis(AWKWARD_NAMES, axis=1)
    X[AWKWARD_NAMES[1]] += 5 * X[AWKWARD_NAMES[0]]
    y = pd.Series(np.take(AWKWARD_LABELS, pd.qcut(X.iloc[:, 2:].sum(axis=1), 3, labels=False)))
    fit = DecisionTreeClassifier(max_depth=6, random_state=0).fit
    groups = {"-<i>$mine$</i>": AWKWARD_NAMES[2:4]}
    return held_out(fit, X, y.rename("<u>y</u>"), groups=groups, log_shap_values=True)


def credit():
    rng, rows = np.random.default_rng(0), 1600
    X = pd.DataFrame(
        {
            "Contract": pd.Categorical(rng.choice(["Monthly", "One year", "Two years"], rows)),
            "Income": np.where(rng.random(rows) < 0.1, np.nan, rng.uniform(20e3, 90e3, rows)),
            "Debt": rng.normal(size=rows),
            "Age": rng.integers(18, 80, rows),
        }
    )
    monthly = X["Contract"] == "Monthly"
    risk = monthly * (3 + 2 * X["Debt"]) - (X["Income"].fillna(-20e3) - 30e3) / 20e3
    return X, pd.Series(np.where(risk > rng.logistic(size=rows), "yes", "no"), name="Default")


def long_names():
    """300 names that differ only in the middle. The first eight form a group."""
    X, y = independent(300, rows=300)
    X.columns = [f"customer_rolling_window_{n}d_amount_in_local_currency" for n in range(300)]
    return held_out(tree, X, y, groups={"amounts": list(X.columns[:8])})


def two_targets():
    X = normal(400, 5)
    return held_out(tree, X, pd.DataFrame({"first": X.f0 * 1e7, "second": X.f1 * 1e7}))


_MAKERS = {
    "binary": lambda: held_out(classifier, *cancer()),
    "multiclass": lambda: held_out(classifier, *load_wine(return_X_y=True, as_frame=True)),
    "ten classes": lambda: held_out(classifier, *load_digits(return_X_y=True), max_rows=100),
    "two targets": two_targets,
    "no labels": lambda: held_out(classifier, *cancer(), labelled=False),
    "black box": lambda: held_out(KNeighborsRegressor().fit, *independent(16, rows=80)),
    "no skill": lambda: held_out(DummyRegressor().fit, *independent(3)),
    "one feature": lambda: held_out(regressor, *independent(1)),
    "no groups": lambda: held_out(regressor, *independent(3)),
    "cut short": lambda: held_out(regressor, *independent(8, rows=6000), time_limit=1e-9),
    "wide": lambda: held_out(tree, *independent(1200, rows=200)),
    "awkward": awkward,
    "credit": lambda: held_out(classifier, *credit(), segments=["Contract", "Income"]),
    "long names": long_names,
}
CASES = list(_MAKERS)


@cache
def analysis_of(case):
    return _MAKERS[case]()


@cache
def broken_comparison():
    """The strongest feature went constant upstream, and another was swapped for a new one."""
    X, y = independent(8, rows=1000)
    later = X.assign(f0=0.0).rename(columns={"f7": "<i>new</i>"})
    return shapalign.compare(held_out(regressor, X, y), held_out(regressor, later, y))


@cache
def page_of(case):
    return shapalign.render(analysis_of(case))


def identity_with(outcome):
    gate = GateOutcome(
        outcome=outcome,
        candidate="credit version 3",
        baseline="credit version 2",
        summary="The effect of 'Income' is reversed, so that it now raises the output as it grows.",
        page="shapalign/comparisons/with-2/comparison.html",
        link="comparisons/with-2/comparison.html",
    )
    return Identity(
        run_name="brave-owl",
        run_id="01234567" * 4,
        logged_name="model",
        logged_id="m-" + "89abcdef" * 4,
        versions=["credit version 3"],
        outcomes=[gate],
    )


def history(versions):
    """Shares and verdicts by version. One feature is only in the last version, and leads it."""
    shares = np.random.default_rng(0).dirichlet(np.ones(30), versions)
    shares = pd.DataFrame(shares, index=map(str, range(1, versions + 1))).add_prefix("f")
    shares["$leak$"] = [np.nan] * (versions - 1) + [0.9]
    verdicts = ["no_difference", "inconclusive", None, "interventional_better"]
    return shares, pd.Series(np.resize(verdicts, versions), index=shares.index)
