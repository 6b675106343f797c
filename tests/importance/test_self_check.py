from dataclasses import replace

import numpy as np
import pytest

import mlflow_shapalign as shapalign
from mlflow_shapalign.models import read
from tests.cases import booster, normals
from tests.oracles import enumerated_shapley

CORRUPTIONS = {
    "thresholds": lambda trees: {"threshold": trees.threshold + 0.05},
    "values": lambda trees: {"value": trees.value * 1.000001},
    "missing": lambda trees: {"missing_left": ~trees.missing_left},
    "swapped children": lambda trees: {"left": trees.right, "right": trees.left},
    "children out of range": lambda trees: {"left": trees.left + 10**6},
    "a cycle": lambda trees: {"right": np.ones_like(trees.right)},
    "columns out of range": lambda trees: {"column": np.where(trees.column < 0, -1, 10**6)},
    "a short array": lambda trees: {"cover": trees.cover[:-5]},
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_a_corrupted_reader_gives_black_box_results_not_wrong_ones(corruption, monkeypatch):
    X = normals(np.random.default_rng(0), 500, 2)
    X = X.mask(X > 1.2)
    y = X.fillna(-3).prod(axis=1)
    model, model_of = booster(X, y, n_estimators=20), read.model_of

    def misread(*arguments):
        found = model_of(*arguments)
        (member,) = found.members
        ensemble = replace(member.trees.ensemble, **CORRUPTIONS[corruption](member.trees.ensemble))
        return replace(
            found, members=(replace(member, trees=replace(member.trees, ensemble=ensemble)),)
        )

    monkeypatch.setattr(read, "model_of", misread)
    found = shapalign.explain(model, X[:8], background=X[50:90])
    assert not found.exact
    assert "its trees" in found.notes[0]
    np.testing.assert_allclose(
        found.values, enumerated_shapley(model.predict, X[:8], X[50:90]), atol=1e-10
    )
    assert shapalign.analyze(model, X[:60], y[:60]).recommendation.verdict == "interventional_only"
