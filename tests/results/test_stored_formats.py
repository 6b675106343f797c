"""An analysis stored by any release opens whole. The files here are never rewritten.

Each is of a LightGBM model of Fisher's iris data, as scikit-learn ships it.
"""

import json
from pathlib import Path

import pytest
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

import mlflow_shapalign as shapalign

VERSION_1 = Path(__file__).with_name("version_1.json")
VERSION_2 = Path(__file__).with_name("version_2.json")


def holds(whole, part):
    if isinstance(part, dict):
        return all(name in whole and holds(whole[name], value) for name, value in part.items())
    return whole == part


@pytest.mark.parametrize("stored", [VERSION_1, VERSION_2])
def test_each_format_opens_with_every_value(stored):
    analysis = shapalign.load_analysis(stored)
    assert holds(json.loads(analysis.model_dump_json()), json.loads(stored.read_bytes()))
    assert analysis.importance.index[0].startswith("petal")


def test_format_2_renders_and_passes_the_gate_against_itself():
    analysis = shapalign.load_analysis(VERSION_2)
    assert "petal" in shapalign.render(analysis).html
    assert shapalign.compare(analysis, analysis).outcome == "unchanged"


def test_format_1_renders_and_compares():
    analysis = shapalign.load_analysis(VERSION_1)
    assert "virginica" in shapalign.render(analysis).html
    comparison = shapalign.compare(analysis, analysis)
    assert (comparison.outcome, comparison.changed) == ("undecided", True)
    assert "Analyse it again" in shapalign.render(comparison).html


def test_format_1_against_todays_is_undecided_on_either_side():
    X, y = load_iris(return_X_y=True, as_frame=True)
    old = shapalign.load_analysis(VERSION_1)
    y = y.map(dict(enumerate(old.scope.outputs))).rename(old.scope.target)
    new = shapalign.analyze(DecisionTreeClassifier(random_state=0).fit(X, y), X, y)
    for found in (shapalign.compare(old, new), shapalign.compare(new, old)):
        assert (found.outcome, found.reasons[0].rule) == ("undecided", "old_analysis")
        assert not found.same_rows
        assert "Undecided" in shapalign.render(found).html
