"""Owen values at one leaf, summed over all pairs of patterns.

A, B and w are as in `interventional`. Let a and b count the *groups* that have a player in A and
in B, and call a group *mixed* if it has players in both.

- With no mixed group, each group gets its Shapley value, w(a, b) or -w(b, a), and its players in
  A or B share that equally.
- With one, only its players get anything: w(a, b - 1) times their Shapley values among themselves.
- With more, no coalition that respects the groups reaches the leaf.

The value is that of Owen (1977), "Values of games with a priori unions",
doi:10.1007/978-3-642-45494-3_7.
"""

from typing import Any, NamedTuple

import numpy as np

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.kernels.compiling import Array, called, inlined, kernel_array
from mlflow_shapalign.kernels.leaf_credit import Pairing, gain_and_loss, size_of
from mlflow_shapalign.kernels.row_patterns import rounded_up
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


class PathGroups(NamedTuple):
    """The groups that have several players on the current path, and the space to credit them."""

    of_player: Array  # (players + 1,) the last is the fixed player; empty without groups
    weights: Array  # as `Pairing.weights`, but not per background row
    slots: Array  # (group on the path, chunk) a mask of its slots
    first_slots: Array  # (chunk,) a mask of each such group's first slot
    a_groups: Array  # (chunk, A) A, and the other slots of the groups that it touches
    b_groups: Array  # (chunk, B)
    b_shares: Array  # (chunk, B, slot) 1 / its group's players in B, or 0 outside B
    members: Array  # (pattern,) its players in one group
    surplus: Array  # (side, pattern) how many more players than groups it has; B's side first
    unmixed: Array  # (words,) one bit for each A that has no group in common with the current B


def path_groups(pairing: Pairing, of_player: Indices | None, weights: Floats) -> PathGroups:
    chunks, words = len(pairing.explained.masks), pairing.partners.shape[1]
    patterns = 0 if of_player is None else len(pairing.explained.pattern_rows)
    of_either_side = max(patterns, len(pairing.sizes))
    return PathGroups(
        of_player=kernel_array(() if of_player is None else np.append(of_player, -1), "i8"),
        weights=weights,
        slots=np.zeros((chunks * LANES, chunks), "u2"),
        first_slots=np.zeros(chunks, "u2"),
        a_groups=np.zeros_like(pairing.background.masks),
        b_groups=np.zeros((chunks, patterns), "u2"),
        b_shares=aligned((chunks, patterns, LANES)),
        members=np.zeros(of_either_side, "u2"),
        surplus=np.zeros((2, of_either_side), "u2"),
        unmixed=np.zeros(words, "i8"),
    )


@called
def find_groups(groups: PathGroups, slot_player: Array, slots: int) -> int:
    """Fill `groups.slots` and `groups.first_slots`, and return the number of groups."""
    chunks, found = len(groups.first_slots), 0
    for chunk in range(chunks):
        groups.first_slots[chunk] = 0
    for slot in range(slots):
        group, members, first = groups.of_player[slot_player[slot]], 0, slot
        for chunk in range(chunks):
            groups.slots[found, chunk] = 0
        for other in range(slots):
            if groups.of_player[slot_player[other]] == group:
                groups.slots[found, other // LANES] |= 1 << other % LANES
                members, first = members + 1, min(first, other)
        if members > 1 and first == slot:
            groups.first_slots[slot // LANES] |= 1 << slot % LANES
            found += 1
    return found


@called
def credit_owen(
    pairing: Pairing,
    groups: PathGroups,
    found: int,
    counts: tuple[int, int],
    chunks: int,
    credit: Array,
) -> None:
    """Like `credit_players`, with `found` groups. It rewrites `pairing` to count groups."""
    a_masks, b_masks = pairing.background.masks, pairing.explained.masks
    words = (counts[1] + 63) >> 6
    for chunk in range(chunks):
        for b in range(counts[0]):
            store(groups.b_shares, (chunk, b, 0), only(b_masks[chunk, b], 1.0))
    for side in range(2):  # a loop, so that the helper is compiled only once
        patterns = (
            (a_masks, groups.a_groups, pairing.rows_failing)
            if side
            else (b_masks, groups.b_groups, groups.b_shares)
        )
        _share_within_groups(groups, found, chunks, counts[side], patterns, groups.surplus[side])
    for a in range(counts[1]):
        pairing.sizes[a] -= groups.surplus[1, a]
    for b in range(counts[0]):
        size = size_of(pairing, b, chunks) - groups.surplus[0, b]
        for word in range(words):
            unmixed = -1
            for chunk in range(chunks):
                unmixed &= disjoint(a_masks, (chunk, 64 * word), groups.b_groups[chunk, b])
            groups.unmixed[word] = unmixed
        weight, partners = pairing.weights[size], pairing.partners[b]
        for chunk in range(chunks):
            gain, loss = gain_and_loss(pairing, chunk, weight, 0, partners, groups.unmixed, words)
            values = gain - load(groups.b_shares, (chunk, b, 0)) * loss
            values = values + _of_mixed_groups(pairing, groups, (chunk, b), size, chunks, words)
            store(credit, ((b * chunks + chunk) * LANES,), values)


@inlined
def _share_within_groups(
    groups: PathGroups,
    found: int,
    chunks: int,
    count: int,
    patterns: tuple[Array, Array, Array],
    surplus: Array,
) -> None:
    """Widen one side's patterns to whole groups, and divide each slot's share among its group."""
    (masks, widened, shares), members = patterns, groups.members
    for pattern in range(rounded_up(count)):
        surplus[pattern] = 0
    for group in range(found):
        for chunk in range(chunks):
            slots = groups.slots[group, chunk]
            for pattern in range(rounded_up(count)):
                so_far = members[pattern] if chunk else 0
                members[pattern] = so_far + bit_count(masks[chunk, pattern] & slots)
        for pattern in range(rounded_up(count)):
            surplus[pattern] += members[pattern] - (members[pattern] > 0)
        for chunk in range(chunks):
            slots = np.int64(groups.slots[group, chunk])
            before = widened[chunk] if group else masks[chunk]
            in_group, outside = only(slots, 1.0), only(~slots, 1.0)
            for pattern in range(count):
                widened[chunk, pattern] = before[pattern] | slots * (members[pattern] > 0)
                share = groups.weights[0, members[pattern], 0]  # 1 / members
                at = (chunk, pattern, 0)
                store(shares, at, load(shares, at) * (in_group * share + outside))


@inlined
def _of_mixed_groups(
    pairing: Pairing, groups: PathGroups, at: tuple[int, int], size: int, chunks: int, words: int
) -> Any:
    """One chunk of B's values, over the partners with which it has exactly one mixed group."""
    a_masks, b_masks = pairing.background.masks, pairing.explained.masks
    a_groups, b_groups = groups.a_groups, groups.b_groups
    (own, b), values = at, filled(0.0)
    for word in range(words):
        remaining = pairing.partners[b, word] & ~groups.unmixed[word]
        while remaining:
            a = np.uint64(64 * word + lowest_bit(remaining))
            remaining &= remaining - 1
            mixed = in_a = in_b = 0
            for chunk in range(chunks):
                common = a_groups[chunk, a] & b_groups[chunk, b]
                mixed += bit_count(common & groups.first_slots[chunk])
                in_a += bit_count(common & a_masks[chunk, a])
                in_b += bit_count(common & b_masks[chunk, b])
            rows = pairing.background.pattern_rows[a] * (mixed == 1)
            between = rows * pairing.weights[size - 1, pairing.sizes[a], 0]
            gain, loss = groups.weights[in_b, in_a, 0], groups.weights[in_b, in_a, 1]
            values = values + only(a_masks[own, a] & b_groups[own, b], between * gain)
            values = values - only(b_masks[own, b] & a_groups[own, a], between * loss)
    return values
