import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata

import mlflow_shapalign as shapalign
from mlflow_shapalign.data.numeric import mid_ranks
from tests.cases import booster, normals

METHODS = ("permutation", "tree_path_dependent", "interventional")


def customers(seed, count=100, each=10, *, order="in order"):
    """Three columns and a part of the noise belong to the customer, and two vary by row."""
    rng = np.random.default_rng(seed)
    customer = np.arange(count).repeat(each)
    X = normals(rng, count * each, 5)
    X.iloc[:, :3] = rng.normal(size=(count, 3))[customer]
    if order == "drifting":  # no value repeats, but neighbours are alike
        X += rng.normal(0, 0.2, X.shape)
    y = X @ [2, 1.5, 1, 1, 0.5] + X.x0 * X.x3 + rng.normal(size=count)[customer]
    if order == "named":
        X["customer"] = customer
    rows = rng.permutation(len(X)) if order in ("shuffled", "named") else slice(None)
    return X.iloc[rows], y.iloc[rows]


@pytest.fixture(scope="module")
def model():
    return booster(*customers(1000, 3000, 1), n_estimators=30, num_leaves=8)


@pytest.mark.parametrize(
    ("order", "each"),
    [("in order", 1), ("in order", 10), ("shuffled", 10), ("named", 10), ("drifting", 10)],
)
def test_intervals_hold_the_truth(model, order, each):
    population = customers(999, 40_000, 1, order=order.replace("named", "in order"))
    truth = shapalign.analyze(
        model, *population, sample_sizes=[40_000], background_size=10_000, n_repeats=2
    ).importance
    covered = []
    for seed in range(25):
        rows = customers(seed, 100 if each > 1 else 400, each, order=order)
        found = shapalign.analyze(model, *rows, cluster="customer" if order == "named" else None)
        said = any("not independent" in text for text in found.findings)
        assert (found.scope.clusters is not None) == (each > 1)
        assert said == (each > 1 and order != "named")
        own = found.importance.loc[truth.index]
        covered.append(
            [truth[m].between(own[f"{m}_low"], own[f"{m}_high"]).mean() for m in METHODS]
        )
    assert (np.mean(covered, axis=0) >= 0.88).all()


def test_a_small_background_widens_the_interventional_interval(model):
    X, y = customers(0, 2000, 1)
    X = X.assign(x0=np.exp(X.x0 / 2) - 1)

    def width(size):
        found = shapalign.analyze(model, X, y, background=X.sample(size, random_state=0)).importance
        return (found["interventional_high"] - found["interventional_low"]).sum()

    assert width(20) > 2 * width(1000)


def test_sorted_independent_rows_are_no_clusters(model):
    X, y = customers(0, 1000, 1)
    order = X.x0.argsort()
    assert shapalign.analyze(model, X.iloc[order], y.iloc[order]).scope.clusters is None


def test_rows_of_weight_zero_count_nowhere(model):
    X, y = customers(0, 300, 1)
    padded = pd.concat([X, X + 50]), pd.concat([y, -y])
    found = shapalign.analyze(model, *padded, sample_weight=np.repeat([1, 0], 300))
    plain = shapalign.analyze(model, X, y)
    pd.testing.assert_frame_equal(found.importance, plain.importance)
    assert found.findings == plain.findings


def test_a_column_of_bytes_beside_the_features_does_no_harm(model):
    X, y = customers(0, 100, 1)
    assert shapalign.analyze(model, X.assign(blob=b"\xff\xfe"), y).scope.clusters is None


@pytest.mark.parametrize("shape", [(1,), (50,), (200, 3)])
def test_ranks_are_those_of_scipy(shape):
    values = np.random.default_rng(0).choice([-np.inf, -0.0, 0, 1, 2.5, *range(30)], shape)
    np.testing.assert_array_equal(mid_ranks(values), rankdata(values, axis=0))
