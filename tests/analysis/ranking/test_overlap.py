from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlflow_shapalign.analysis.ranking.overlap import Ranking, agreement, choose_top_k, overlap

importances = st.lists(st.integers(-1, 2), min_size=4, max_size=4).map(np.array)


def top_sets(importance, depth):
    """The top set under every way of breaking ties."""
    return [set(np.lexsort((tie, -importance))[:depth]) for tie in permutations(range(4))]


@given(importances, importances, st.integers(1, 4))
def test_ties_count_by_their_expected_overlap(first, second, top_k):
    expected = [
        np.mean([len(a & b) for a in top_sets(first, depth) for b in top_sets(second, depth)])
        / depth
        for depth in range(1, top_k + 1)
    ]
    rankings = Ranking.of(first), Ranking.of(second)
    assert overlap(*rankings, top_k) == pytest.approx(expected[-1])
    assert agreement(*rankings, top_k) == pytest.approx(np.mean(expected))


@pytest.mark.parametrize(
    ("features", "asked", "top_k"),
    [(100, None, 20), (30, None, 15), (1, None, 1), (12, 10, 10), (5, 9, 4)],
)
def test_the_top_set_never_holds_all_features(features, asked, top_k):
    assert choose_top_k(features, asked) == top_k


def test_many_unused_players_rank_like_any_tie():
    importance = np.zeros((3, 12))
    importance[:, [2, 5, 9]] = [[1, -1, 0], [2, 2, 1e-20], [-1, -2, 3]]
    ranking, rounded = Ranking.of(importance), importance.round(12)
    others, own = rounded[:, None, :], rounded[:, :, None]
    np.testing.assert_array_equal(ranking.ahead, (others > own).sum(axis=2))
    np.testing.assert_array_equal(ranking.tied, (others == own).sum(axis=2))
