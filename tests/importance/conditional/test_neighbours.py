import numpy as np
import pytest

from mlflow_shapalign.importance.conditional.neighbours import NeighbourSearch


@pytest.mark.parametrize("dimensions", [1, 2])
@pytest.mark.parametrize("clusters", [2, 5, 100])
@pytest.mark.parametrize("repeats", [1, 5])
def test_donors_are_the_nearest_rows_of_other_clusters(dimensions, clusters, repeats):
    places = np.random.default_rng(0).normal(size=(200, dimensions))
    cluster = np.arange(200) % clusters
    distance = np.linalg.norm(places[:, None] - places, axis=2)
    distance[cluster[:, None] == cluster] = np.inf
    found = NeighbourSearch(cluster, repeats, 0).nearest(places)
    np.testing.assert_array_equal(found, distance.argsort(axis=1)[:, :repeats])


def test_too_few_rows_in_other_clusters_take_turns():
    cluster = np.array([0] * 8 + [1] * 2)
    found = NeighbourSearch(cluster, 5, 0).nearest(np.arange(10.0)[:, None])
    assert found[0].tolist() == [8, 9, 8, 9, 8]


@pytest.mark.parametrize("repeats", [1, 5, 10, 13])
def test_without_clusters_donors_are_close_and_on_both_sides(repeats):
    rank = np.random.default_rng(0).permutation(1000)
    steps = rank[NeighbourSearch(np.arange(1000), repeats, 0).nearest(rank[:, None] * 1.0)]
    steps -= rank[:, None]
    assert steps.all()
    assert np.abs(steps).max() <= min(repeats, 10)
    assert (steps < 0).mean() == pytest.approx(0.5, abs=0.01)
