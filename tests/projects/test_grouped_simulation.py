from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from projects.grouped_simulation import tables
from projects.grouped_simulation.__main__ import main
from projects.grouped_simulation.simulation import World, measure


@pytest.mark.parametrize(("reading", "sd"), [("sd", 0.5), ("variance", 0.5**0.5)])
def test_each_copy_has_noise_on_its_own_share_of_the_rows(reading, sd):
    rng = np.random.default_rng(0)
    world = World.draw(rng, reading)
    sizes = (10, 190, 50)
    noise = world.copies(rng, sizes, 0.3) - np.repeat(world.prototypes, sizes, axis=1)
    assert set((noise != 0).sum(axis=0)) == {30}
    assert (noise != 0).any(axis=1).all()
    assert noise[noise != 0].std() == pytest.approx(sd, rel=0.05)


def shapley_by_enumeration(tree, rows, background, players):
    def worth(present):
        known = np.isin(np.arange(rows.shape[1]), present)
        mixed = np.where(known, rows[:, None], background).reshape(-1, rows.shape[1])
        return tree.predict_proba(mixed)[:, 1].reshape(len(rows), -1).mean(axis=1)

    orders = list(permutations(range(len(players))))
    values = np.zeros((len(rows), len(players)))
    for order in orders:
        present = []
        for player in order:
            values[:, player] += worth(present + players[player]) - worth(present)
            present = present + players[player]
    return values / len(orders)


def test_both_group_figures_equal_enumeration():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 4))
    y = X.sum(axis=1) > 0  # three-way interactions, or the two figures would be equal
    found = measure(X, y, (1, 2, 1), np.random.default_rng(1))
    tree = DecisionTreeClassifier(random_state=np.random.default_rng(1).integers(2**31))
    tree.fit(X[:50], y[:50])
    single = shapley_by_enumeration(tree, X[50:], X[:50], [[0], [1], [2], [3]])
    joint = shapley_by_enumeration(tree, X[50:], X[:50], [[0], [1, 2], [3]])
    summed = np.add.reduceat(single, [0, 1, 3], axis=1)
    np.testing.assert_allclose(found["summed"], np.abs(summed).mean(axis=0), atol=1e-8)
    np.testing.assert_allclose(found["exact"], np.abs(joint).mean(axis=0), atol=1e-8)
    assert np.abs(found["exact"] - found["summed"]).max() > 1e-4


def test_distortion_is_paired_by_run():
    level = np.random.default_rng(0).uniform(size=20)
    runs = pd.DataFrame({"prototype": level, "summed": level - 0.1, "exact": level - 0.07})
    runs = runs.assign(run=range(20), g1_size=1, noise=0.5, group="G1")
    row = tables.distortion(runs, seed=0).iloc[0]
    assert list(row[["summed_low", "summed", "summed_high"]]) == pytest.approx([-0.1] * 3)
    assert row["exact_minus_summed"] == pytest.approx(0.03)


def test_the_study_logs_every_cell_and_noise_inflates_the_larger_group(run_study):
    outcome = run_study(main, "--runs", 4)
    assert len(outcome.table("runs")) == 4 * 5 * 8 * 3
    noisy = outcome.table("importance").query("noise >= 0.5")
    mean = noisy.groupby(["group", "g1_size"])["summed"].mean()
    assert mean["G1", 1] < mean["G1", 199]
    assert mean["G2", 1] > mean["G2", 199]
    largest = outcome.table("distortion")["exact"].abs().max()
    assert outcome.metrics["exact/largest_distortion"] == pytest.approx(largest)
    assert outcome.figures == {"figures/importance.png"}
    assert outcome.run.data.params == {"runs": "4", "reading": "sd", "seed": "0"}
