"""Owen values at one leaf, summed over all pairs of patterns.

The package defines A, B and w. Let a and b count the *groups* that have a player in A and in B,
and call a group *mixed* if it has players in both.

- With no mixed group, each group gets its Shapley value, w(a, b) or -w(b, a), and its players in
  A or B share that equally.
- With one, only its players get anything: w(a, b - 1) times their Shapley values among themselves.
- With more, no coalition that respects the groups reaches the leaf.

The value is that of Owen (1977), "Values of games with a priori unions",
doi:10.1007/978-3-642-45494-3_7.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.kernels.compiling import Array, called, inlined, kernel_array
from mlflow_shapalign.kernels.interventional.leaf_credit import (
    Pairing,
    gain_and_loss,
    is_unpaired,
    size_of,
)
from mlflow_shapalign.kernels.simd import (
    LANES,
    aligned,
    at_most,
    bit_count,
    converted,
    disjoint,
    load,
    lowest_bit,
    only,
    store,
    zeros,
)


class PathGroups(NamedTuple):
    """The groups of the players on the current path, and the space to credit them."""

    of_player: Array  # (players + 1,) the last is the fixed player; empty without groups
    weights: Array  # as `Pairing.weights`, but not per background row
    of_slot: Array  # (slot,) as floats, to compare sixteen at once
    mates: Array  # (chunk, slot) a mask of the slots in the same group
    first_slots: Array  # (chunk,) a mask of each group's first slot
    a_groups: Array  # (chunk, A) A, and the other slots of the groups that it touches
    b_groups: Array  # (chunk, B)
    b_shares: Array  # (chunk, slot) 1 / its group's players in the current B, or 0 outside B
    unmixed: Array  # (words,) one bit for each A that has no group in common with the current B


def path_groups(pairing: Pairing, of_player: Indices | None, weights: Floats) -> PathGroups:
    chunks, words = len(pairing.b_masks), pairing.partners.shape[1]
    return PathGroups(
        of_player=kernel_array(() if of_player is None else np.append(of_player, -1), "i8"),
        weights=weights,
        of_slot=np.zeros(chunks * LANES),
        mates=np.zeros((chunks, chunks * LANES), "u2"),
        first_slots=np.zeros(chunks, "u2"),
        a_groups=np.zeros_like(pairing.a_masks),
        b_groups=np.zeros_like(pairing.b_masks),
        b_shares=aligned((chunks, LANES)),
        unmixed=np.zeros(words, "i8"),
    )


class Slots(NamedTuple):
    """Those on the path to a leaf."""

    number: int
    fixed: int  # the fixed player's, or -1
    are_grouped: bool  # whether a group has several


@inlined
def slots_of(groups: PathGroups, slot_player: Array, path_slot: Any, fixed_player: int) -> Slots:
    number, fixed = int64(path_slot.slots), -1
    for slot in range(number):
        fixed = slot if slot_player[slot] == fixed_player else fixed
    return Slots(
        number, fixed, len(groups.of_player) > 0 and _find_groups(groups, slot_player, number)
    )


@called
def _find_groups(groups: PathGroups, slot_player: Array, slots: int) -> bool:
    """Fill `mates` and `first_slots`. Returns whether a group has several players on the path."""
    of_slot, chunks, firsts = groups.of_slot, (slots + LANES - 1) // LANES, 0
    for slot in range(chunks * LANES):
        of_slot[slot] = groups.of_player[slot_player[slot]] if slot < slots else np.nan
    for own_chunk in range(chunks):
        first_slots = 0
        for lane in range(LANES):
            slot, earlier = own_chunk * LANES + lane, 0
            for chunk in range(chunks):
                others, group = load(of_slot, (chunk * LANES,)), of_slot[slot]
                groups.mates[chunk, slot] = mates = at_most(others, group) & at_most(group, others)
                earlier |= mates & ((1 << min(max(slot - chunk * LANES, 0), LANES)) - 1)
            first_slots |= (slot < slots and not earlier) << lane
        groups.first_slots[own_chunk] = first_slots
        firsts += bit_count(first_slots)
    return firsts < slots


@called
def credit_owen(
    pairing: Pairing, groups: PathGroups, counts: tuple[int, int], chunks: int, credit: Array
) -> None:
    """Like `credit_players`. It rewrites `pairing` to count groups."""
    a_masks, b_masks = pairing.a_masks, pairing.b_masks
    words, width = (counts[1] + 63) >> 6, chunks * LANES
    for chunk in range(chunks):
        for a in range(counts[1]):
            members, surplus = _widen(groups, a_masks, groups.a_groups, (chunk, a), chunks)
            shares = only(a_masks[chunk, a], pairing.a_rows[a] * 1.0 / members)
            store(pairing.rows_failing, (chunk, a, 0), shares)
            pairing.sizes[a] -= surplus
    for b in range(counts[0]):
        partners, size = pairing.partners[b], size_of(pairing, b, chunks)
        if is_unpaired(partners, words, credit[b * width : (b + 1) * width]):
            continue
        for chunk in range(chunks):
            members, surplus = _widen(groups, b_masks, groups.b_groups, (chunk, b), chunks)
            store(groups.b_shares, (chunk, 0), only(b_masks[chunk, b], 1.0 / members))
            size -= surplus
        for word in range(words):
            unmixed = -1
            for chunk in range(chunks):
                unmixed &= disjoint(a_masks, (chunk, 64 * word), groups.b_groups[chunk, b])
            groups.unmixed[word] = unmixed
        weight = pairing.weights[size]
        for chunk in range(chunks):
            gain, loss = gain_and_loss(pairing, chunk, weight, 0, partners, groups.unmixed, words)
            values = gain - load(groups.b_shares, (chunk, 0)) * loss
            values = values + _of_mixed_groups(pairing, groups, (chunk, b), size, chunks, words)
            store(credit, (b * width + chunk * LANES,), values)


@inlined
def _widen(
    groups: PathGroups, masks: Array, widened: Array, at: tuple[int, int], chunks: int
) -> tuple[Any, int]:
    """Widen one chunk of a pattern to whole groups.

    Returns how many players of each slot's group the pattern has, and the chunk's part of how many
    more players than groups it has.
    """
    (own, pattern), members = at, zeros()
    for chunk in range(chunks):
        shared = load(groups.mates, (chunk, own * LANES)) & masks[chunk, pattern]
        members = members + converted(bit_count(shared), np.float64)
    widened[at] = touched = at_most(1.0, members)
    return members, bit_count(masks[at]) - bit_count(touched & groups.first_slots[own])


@inlined
def _of_mixed_groups(
    pairing: Pairing, groups: PathGroups, at: tuple[int, int], size: int, chunks: int, words: int
) -> Any:
    """One chunk of B's values, over the partners with which it has exactly one mixed group."""
    a_masks, b_masks = pairing.a_masks, pairing.b_masks
    a_groups, b_groups = groups.a_groups, groups.b_groups
    (own, b), values = at, zeros()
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
            rows = pairing.a_rows[a] * (mixed == 1)
            between = rows * pairing.weights[size - 1, pairing.sizes[a], 0]
            gain, loss = groups.weights[in_b, in_a, 0], groups.weights[in_b, in_a, 1]
            values = values + only(a_masks[own, a] & b_groups[own, b], between * gain)
            values = values - only(b_masks[own, b] & a_groups[own, a], between * loss)
    return values
