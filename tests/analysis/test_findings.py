"""What the reader is told where SHAP and PFI disagree, and where features tie."""

import numpy as np
import pandas as pd
import pytest

import mlflow_shapalign as shapalign
from mlflow_shapalign.analysis.findings import _about_agreement
from mlflow_shapalign.results.analysis import Agreement
from mlflow_shapalign.results.names import METHODS

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(1500, 7)), columns=list("abcdefg"))
NOISE = rng.normal(size=len(X))
QUICK = {"n_repeats": 3, "background_size": 10, "top_k": 4, "sample_sizes": [500]}


def sound(rows):
    return rows.b + 0.9 * rows.c + 0.8 * rows.d + 0.7 * rows.e + 0.6 * rows.f + 0.5 * rows.g


def about_a(model, rows, y):
    found = shapalign.analyze(model, rows, y, background=rows[:1] * 0, **QUICK).findings
    [text] = [text for text in found if text.startswith("'a' ranks")]
    return text


def test_a_feature_that_is_used_and_does_not_help_should_be_tried_without():
    text = about_a(lambda rows: sound(rows) + 1.2 * rows.a, X, sound(X) + NOISE)
    assert "no gain on new rows" in text
    assert "Retrain without it" in text


def test_a_partner_covers_where_the_group_matters_beyond_its_members():
    rows = X.assign(twin=X.a + 0.1 * NOISE)
    text = about_a(lambda r: sound(r) + 1.2 * (r.a + r.twin), rows, sound(X) + 1.2 * X.a)
    assert "A partner covers for it: shuffled together with 'twin'" in text


def test_conditional_pfi_says_whether_a_used_feature_adds_to_its_partners():
    rows = X.assign(twin=X.a + 0.1 * NOISE)
    y = sound(X) + X.a + rng.normal(size=len(X))
    text = about_a(lambda r: sound(r) + 1.3 * r.a - 0.3 * r.twin, rows, y - 0.9 * X.a)
    assert "among new rows that are alike in 'twin' it shows no gain" in text
    rows = X.assign(twin=0.4 * X.a + NOISE)  # too weak a correlation for a group
    text = about_a(lambda r: sound(r) + 1.3 * r.a, rows, y - 0.85 * X.a)
    assert "still adds something that 'twin' cannot give" in text


def test_a_feature_that_matters_for_few_rows_should_be_kept():
    rows = X.assign(a=(X.index % 50 == 0) * 1.0)

    def model(rows):
        return sound(rows) + 12 * rows.a

    assert "matters a lot for few rows" in about_a(model, rows, model(rows) + NOISE)


def test_partners_that_cancel_are_overstated_by_shuffling_one():
    rows = X.assign(a=X.a.where(X.index % 50 == 0, 0) * 7)
    rows["twin"] = rows.a * (1 + 0.01 * NOISE)
    text = about_a(lambda r: sound(r) + 1.5 * (r.a - r.twin), rows, sound(X) + NOISE)
    assert "apart from 'twin' makes rows that do not occur" in text
    assert "a shuffle costs 0% as much" in text


def test_a_tie_at_the_last_place_is_said_and_asks_for_no_rows():
    rows = X[["a", "b", "c", "d"]].assign(c=X.b.to_numpy()[::-1])

    def model(rows):
        return 3 * rows.a + rows.b + 1.003 * rows.c + 0.1 * rows.d

    found = shapalign.analyze(model, rows, model(rows), background=rows[:1] * 0, n_repeats=1)
    advice = found.recommendation
    assert (sorted(advice.tied), advice.sample_size, advice.rows_needed) == (["b", "c"], None, None)
    assert "A tie at rank 2" in [check.title for check in found.checks]
    assert "tie at rank 2" in " ".join(str(found).split())


@pytest.mark.parametrize(("leader", "name"), [("a", "a + twin"), ("twin", "twin + a")])
def test_a_group_is_named_after_its_leading_member_unless_it_was_given(leader, name):
    rows = X.assign(twin=X.a + 0.1 * NOISE)

    def analyze(**settings):
        return shapalign.analyze(lambda r: r[leader] + r.b, rows, X.a + X.b, **QUICK, **settings)

    found = analyze()
    assert found.groups[name] == ["a", "twin"]
    assert set(found.groups) == set(found.importance.group) == set(found.group_importance.index)
    assert set(found.group_swarm.name) == set(found.groups)
    given = analyze(groups={"a + twin": ["a", "twin"]})
    assert "a + twin" in given.groups
    assert shapalign.compare(found, given).outcome == "unchanged"
    assert analyze(groups=found.groups).groups == found.groups


@pytest.mark.parametrize(("of_groups", "advised"), [(0.66, False), (0.692, False), (0.8, True)])
def test_the_groups_are_advised_only_where_they_agree_better(of_groups, advised):
    ranks = pd.DataFrame(
        {f"{method}_rank": np.roll([1, 2, 3], at) for at, method in enumerate(METHODS)}
    )

    def agreement(share):
        return Agreement.model_construct(
            top_k=1, interventional=share, tree_path_dependent=None, permutation=0.99
        )

    [text] = _about_agreement(ranks, agreement(0.69), agreement(of_groups))
    assert ("Look at the groups" in text) == advised
