"""The interventional formula at any leaf, summed over the pairs of patterns one by one.

The package states the formula, with A a background pattern and B an explained one.

The interaction of players i and j is what j's Shapley value gains when i is present rather than
absent. Only one of those two games reaches the leaf. If i is in A, it is the game of A without i,
and if i is in B, it is that of B without i, with a minus sign. So the same weights serve.

That is the Shapley interaction index, as in Lundberg, Erion and Lee (2018), "Consistent
individualized feature attribution for tree ensembles", arXiv:1802.03888.
"""

from typing import Any, NamedTuple

import numpy as np

from mlflow_shapalign.data import Floats
from mlflow_shapalign.kernels.compiling import Array, called, inlined
from mlflow_shapalign.kernels.interventional.row_patterns import BACKGROUND, EXPLAINED, RowPatterns
from mlflow_shapalign.kernels.pair_cells import pairs_among
from mlflow_shapalign.kernels.simd import (
    ALL_LANES,
    LANES,
    aligned,
    bit_count,
    disjoint,
    first_lanes,
    load,
    lowest_bit,
    only,
    store,
    zeros,
)


class Pairing(NamedTuple):
    """The explained rows and the background, with the space needed to pair their patterns."""

    b_masks: Array  # (chunk, B)
    a_masks: Array  # (chunk, A)
    a_rows: Array  # (A,) the number of rows
    weights: Array  # (|B|, |A|, 2) w(|A|, |B|) and w(|B|, |A|), per background row
    sizes: Array  # (A,) |A|
    rows_failing: Array  # (chunk, A, slot) the pattern's rows if the slot is in A, else 0
    partners: Array  # (B, words) one bit for each A that is disjoint from B
    paired: Array  # (side, pattern) 1 if it has a partner
    failing: Array  # (slot, words) one bit for each A that holds the slot


def pairing_for(patterns: RowPatterns, background_rows: int, weights: Floats) -> Pairing:
    _, chunks, capacity = patterns.masks.shape
    words = min(capacity, background_rows + 63) // 64
    return Pairing(
        patterns.masks[EXPLAINED],
        patterns.masks[BACKGROUND],
        patterns.pattern_rows[BACKGROUND],
        weights,
        sizes=np.zeros(64 * words, "u4"),
        rows_failing=aligned((chunks, 64 * words, LANES)),
        partners=np.empty((capacity, words), "i8"),
        paired=np.zeros((2, capacity), "u2"),
        failing=np.zeros((chunks * LANES, words), "i8"),
    )


@inlined
def weigh_background(pairing: Pairing, count: int, chunks: int, fixed_slots: int) -> None:
    """Fill `sizes` and `rows_failing`."""
    a_masks, a_rows = pairing.a_masks, pairing.a_rows
    for a in range(count):
        size = -fixed_slots
        for chunk in range(chunks):
            size += bit_count(a_masks[chunk, a])
            store(pairing.rows_failing, (chunk, a, 0), only(a_masks[chunk, a], a_rows[a]))
        pairing.sizes[a] = size


@inlined
def unmixed_rows(pairing: Pairing, count: int, chunks: int) -> int:
    """How many background rows reach the leaf by themselves."""
    rows = 0
    for start in range(0, count, 64):
        empty = first_lanes(count - start)
        for chunk in range(chunks):
            empty &= disjoint(pairing.a_masks, (chunk, start), ALL_LANES)
        while empty:
            rows += pairing.a_rows[start + lowest_bit(empty)]
            empty &= empty - 1
    return rows


@inlined
def mark_paired(pairing: Pairing, counts: tuple[int, int]) -> None:
    """Mark the patterns of both sides that have a partner. No other can get one further down."""
    b_paired, a_paired = pairing.paired[EXPLAINED], pairing.paired[BACKGROUND]
    for word in range((counts[1] + 63) >> 6):
        of_any_b = 0
        for b in range(counts[0]):
            partners = pairing.partners[b, word]
            b_paired[b] = (partners != 0) | b_paired[b] & (word > 0)
            of_any_b |= partners
        for a in range(64):
            a_paired[np.uint64(64 * word + a)] = of_any_b >> a & 1


@inlined
def find_partners(pairing: Pairing, counts: tuple[int, int], chunks: int) -> None:
    """Fill `partners`. `counts` has the numbers of explained and of background patterns."""
    b_masks, a_masks, partners = pairing.b_masks, pairing.a_masks, pairing.partners
    words = (counts[1] + 63) >> 6
    for word in range(words):
        in_use = first_lanes(counts[1] - 64 * word)
        for chunk in range(chunks):
            for b in range(counts[0]):
                found = disjoint(a_masks, (chunk, 64 * word), b_masks[chunk, b])
                partners[b, word] = found & (partners[b, word] if chunk else in_use)


@inlined
def credit_players(pairing: Pairing, counts: tuple[int, int], chunks: int, credit: Array) -> None:
    """Fill `credit`, a flat (B, slot) with rows of `chunks` vectors, for a leaf of value 1."""
    words = (counts[1] + 63) >> 6
    for b in range(counts[0]):
        weight, partners = pairing.weights[size_of(pairing, b, chunks)], pairing.partners[b]
        for chunk in range(chunks):
            values = _shapley_values(pairing, (chunk, b), weight, 0, partners, partners, words)
            store(credit, ((b * chunks + chunk) * LANES,), values)


@called
def credit_pairs(
    pairing: Pairing, counts: tuple[int, int], slots: int, fixed: int, width: int, credit: Array
) -> None:
    """Fill `credit`, a flat (B, pair of slots) with rows of `width`, for a leaf of value 1.

    Slot i's pairs with the slots before it come in one run. The lanes that pass the end of a run
    are overwritten by the next one. `fixed` is the slot of the fixed player, or -1.
    """
    b_masks, a_masks = pairing.b_masks, pairing.a_masks
    words, chunks = (counts[1] + 63) >> 6, (slots + LANES - 1) // LANES
    for slot in range(slots):
        for word in range(words):
            passing = disjoint(a_masks, (slot // LANES, 64 * word), 1 << slot % LANES)
            pairing.failing[slot, word] = 0 if slot == fixed else ~passing
    for b in range(counts[0]):
        if is_unpaired(pairing.partners[b], words, credit[b * width : (b + 1) * width]):
            continue
        size, partners = size_of(pairing, b, chunks), pairing.partners[b]
        weight, weight_of_fewer = pairing.weights[size], pairing.weights[size - (size > 0)]
        in_b = zeros()  # the same for every slot in B
        for slot in range(1, slots):
            is_in_b = b_masks[slot // LANES, b] >> slot % LANES & 1
            for chunk in range((slot + LANES - 1) // LANES):
                if slot == 1 or slot > LANES:
                    in_b = 0.0 - _shapley_values(
                        pairing, (chunk, b), weight_of_fewer, 0, partners, partners, words
                    )
                # No partner holds a slot of B, so one of the two terms is zero.
                in_a = _shapley_values(
                    pairing, (chunk, b), weight, 1, partners, pairing.failing[slot], words
                )
                start = b * width + pairs_among(slot) + chunk * LANES
                store(credit, (start,), in_a + only(-is_in_b, in_b))


@inlined
def is_unpaired(partners: Array, words: int, credit: Array) -> bool:
    """A quick test for a B without partners, as is common deep in a tree. It zeroes B's credit."""
    if words > 1 or partners[0]:
        return False
    for start in range(0, len(credit), LANES):
        store(credit, (start,), 0.0)
    return True


@inlined
def size_of(pairing: Pairing, b: int, chunks: int) -> int:
    size = 0
    for chunk in range(chunks):
        size += bit_count(pairing.b_masks[chunk, b])
    return size


@inlined
def _shapley_values(
    pairing: Pairing,
    at: tuple[int, int],
    weight: Array,
    left_out: int,
    partners: Array,
    among: Array,
    words: int,
) -> Any:
    """One chunk of B's values, over its partners in `among`, with `left_out` taken off |A|."""
    gain, loss = gain_and_loss(pairing, at[0], weight, left_out, partners, among, words)
    return gain - only(pairing.b_masks[at], loss)


@inlined
def gain_and_loss(
    pairing: Pairing,
    chunk: int,
    weight: Array,
    left_out: int,
    partners: Array,
    among: Array,
    words: int,
) -> tuple[Any, float]:
    """What the slots of a chunk gain as part of A, and what any slot in B loses."""
    gain, loss = zeros(), 0.0
    for word in range(words):
        remaining = partners[word] & among[word]
        while remaining:
            partner = np.uint64(64 * word + lowest_bit(remaining))
            remaining &= remaining - 1
            size = np.uint64(pairing.sizes[partner] - left_out)
            gain = gain + load(pairing.rows_failing, (chunk, partner, 0)) * weight[size, 0]
            loss += pairing.a_rows[partner] * weight[size, 1]
    return gain, loss
