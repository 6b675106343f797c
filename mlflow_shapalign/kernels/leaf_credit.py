"""The interventional formula at one leaf, summed over all pairs of patterns.

`interventional` states the formula, with A a background pattern and B an explained one.
"""

from typing import NamedTuple

import numpy as np

from mlflow_shapalign.data import Floats
from mlflow_shapalign.kernels.compiling import Array, inlined
from mlflow_shapalign.kernels.row_patterns import RowPatterns
from mlflow_shapalign.kernels.simd import (
    LANES,
    aligned,
    bit_count,
    disjoint,
    filled,
    load,
    lowest_bit,
    only,
    store,
)


class Pairing(NamedTuple):
    """The explained rows and the background, with the space needed to pair their patterns."""

    explained: RowPatterns
    background: RowPatterns
    weights: Array  # (|B|, |A|, 2) w(|A|, |B|) and w(|B|, |A|), per background row
    sizes: Array  # (A,) |A|
    rows_failing: Array  # (chunk, A, slot) the pattern's rows if the slot is in A, else 0
    partners: Array  # (B, words) one bit for each A that is disjoint from B


def pairing_for(explained: RowPatterns, background: RowPatterns, weights: Floats) -> Pairing:
    chunks, capacity = background.masks.shape
    return Pairing(
        explained,
        background,
        weights,
        sizes=np.zeros(capacity, "u4"),
        rows_failing=aligned((chunks, capacity, LANES)),
        partners=np.zeros((len(explained.pattern_rows), capacity // 64), "i8"),
    )


@inlined
def credit_patterns(
    pairing: Pairing, counts: tuple[int, int], chunks: int, fixed_slots: int, credit: Array
) -> int:
    """Fill `credit[chunk, B, slot]` for a leaf of value 1.

    `counts` has the numbers of explained and of background patterns. Returns the number of
    background rows that reach the leaf unmixed.
    """
    b_masks, a_masks = pairing.explained.masks, pairing.background.masks
    a_rows, sizes, partners = pairing.background.pattern_rows, pairing.sizes, pairing.partners
    b_count, a_count = counts
    reached = 0
    for a in range(a_count):
        size = -fixed_slots
        for chunk in range(chunks):
            size += bit_count(a_masks[chunk, a])
            store(pairing.rows_failing, (chunk, a, 0), only(a_masks[chunk, a], a_rows[a]))
        sizes[a] = size
        reached += a_rows[a] * (size == 0)

    words = (a_count + 63) >> 6
    used_in_last_word = ~(-2 << ((a_count - 1) & 63))
    for chunk in range(chunks):
        for b in range(b_count):
            for word in range(words):
                found = disjoint(a_masks, (chunk, 64 * word), b_masks[chunk, b])
                so_far = partners[b, word] if chunk else used_in_last_word | -(word < words - 1)
                partners[b, word] = found & so_far

    for b in range(b_count):
        size = 0
        for chunk in range(chunks):
            size += bit_count(b_masks[chunk, b])
        weight = pairing.weights[np.uint64(size)]
        for chunk in range(chunks):
            gain, loss = filled(0.0), 0.0
            for word in range(words):
                remaining = partners[b, word]
                while remaining:
                    partner = np.uint64(64 * word + lowest_bit(remaining))
                    remaining &= remaining - 1
                    failing = load(pairing.rows_failing, (chunk, partner, 0))
                    gain = gain + failing * weight[sizes[partner], 0]
                    loss += a_rows[partner] * weight[sizes[partner], 1]
            store(credit, (chunk, b, 0), gain - only(b_masks[chunk, b], loss))
    return reached
