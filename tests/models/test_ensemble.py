import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from mlflow_shapalign.models.ensemble import float32_threshold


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
