import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from mlflow_shapalign.models.ensemble import float32_threshold
from mlflow_shapalign.models.links import Elementwise, Sigmoid, Softmax, Temperature

RNG = np.random.default_rng(0)


def margins(outputs, size):
    values = RNG.normal(size=(50, 4, outputs)) * size
    values[0, 0] = -values[0, 1:].sum(axis=0)  # a row whose values cancel
    return values, RNG.normal(size=(50, outputs)) * size


def probabilities(outputs):
    base, end = RNG.dirichlet(np.ones(max(outputs, 2)), (2, 50))[..., :outputs]
    values = RNG.normal(size=(50, 4, outputs)) / 5
    values[:, 0] += end - base - values.sum(axis=1)
    return values, base


@pytest.mark.parametrize(
    ("link", "values", "base"),
    [
        (Sigmoid(), *margins(1, 10)),
        (Sigmoid(0.5), *margins(3, 1)),
        (Elementwise(np.exp), *margins(1, 0.5)),
        (Softmax(), *margins(3, 0.3)),
        (Softmax(), *margins(5, 15)),
        (Temperature(0.6), *probabilities(1)),
        (Temperature(1.7), *probabilities(3)),
    ],
)
def test_carried_values_add_up_to_the_change_of_the_link(link, values, base):
    change = link(base + values.sum(axis=1)) - link(base)
    np.testing.assert_allclose(link.carry(values, base).sum(axis=1), change, rtol=0, atol=1e-10)


@pytest.mark.parametrize(("link", "outputs"), [(Sigmoid(), 1), (Softmax(), 3)])
def test_carried_values_are_the_integral_along_the_straight_line(link, outputs):
    values, base = margins(outputs, 1)
    line = base + np.linspace(0.00025, 0.99975, 2000)[:, None, None] * values.sum(axis=1)
    nudges = link(line[:, :, None] + 1e-6 * values) - link(line[:, :, None] - 1e-6 * values)
    np.testing.assert_allclose(link.carry(values, base), nudges.mean(axis=0) / 2e-6, atol=1e-6)


@given(st.floats(width=32, allow_nan=False), st.booleans())
def test_a_moved_threshold_decides_as_rounding_to_float32_does(threshold, strict):
    assume(not strict or threshold > -np.inf)  # a split that nothing passes
    threshold = np.array([threshold], np.float32)
    moved = float32_threshold(threshold, strict=strict)
    with np.errstate(over="ignore"):
        x = np.concatenate(
            [threshold, moved, np.nextafter(moved, np.inf), np.nextafter(moved, -np.inf)]
        )
        rounded = x.astype(np.float32)
    np.testing.assert_array_equal(
        x <= moved, rounded < threshold if strict else rounded <= threshold
    )
