"""Shapley and Owen values at a leaf of up to sixteen slots, for 64 explained patterns at a time.

With n players, w times lcm(1, ..., n) is a whole number. So the sums are exact in 32 bits, and a
register holds twice as many of them as of float64.

A *game* credits some of the slots. For Owen values there is one game for each group, in which its
slots are the *inner* players and every other group is merged into one *outer* player. A pair of
patterns then counts w(outer in A + 1, outer in B) times. In one more game all groups are merged and
all players are inner, which credits the slots that are alone. Shapley values need only that one.

Only gains are summed. What B's players lose follows from them, as the values of a game add up.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import int64

from mlflow_shapalign.kernels.compiling import Array, inlined
from mlflow_shapalign.kernels.interventional.leaf_credit import Pairing
from mlflow_shapalign.kernels.interventional.owen_credit import PathGroups, Slots
from mlflow_shapalign.kernels.interventional.row_patterns import BACKGROUND, EXPLAINED
from mlflow_shapalign.kernels.simd import (
    LANES,
    aligned,
    at_most,
    bit_count,
    converted,
    disjoint,
    filled,
    first_lanes,
    load,
    load_wide,
    lowest_bit,
    only,
    picked,
    store,
)

_WIDE = 64
_INNER, _OUTER = range(2)
_NO_SLOT = LANES  # sums the patterns that have no inner player


class Tiles(NamedTuple):
    whole_weights: Array  # (n, a, b) w(a, b) * lcm(1, ..., n), where w(0, b) stands for 1
    masks: Array  # (side, pattern) as the game sees them: a merged group is at its first slot
    sizes: Array  # (side, inner or outer, pattern) how many such players it has
    weights: Array  # (inner or outer, a, B)
    terms: Array  # (A, B) for 64 patterns on each side
    term_masks: Array  # (A,) of those terms
    holders: Array  # (slot,) a bit for each of those A that has the slot
    gains: Array  # (slot, B)


class _Game(NamedTuple):
    """Sets of slots, as masks."""

    merged: int  # the first slot of each group that is merged
    inner: int
    outer: int
    credited: int


def tiles_for(pairing: Pairing) -> Tiles:
    capacity = pairing.b_masks.shape[1]
    return Tiles(
        _whole_weights(),
        masks=aligned((2, capacity), dtype="u2"),
        sizes=aligned((2, 2, capacity), dtype="u2"),
        weights=aligned((2, LANES + 1, _WIDE), dtype="u4"),
        terms=aligned((_WIDE, _WIDE), dtype="u4"),
        term_masks=aligned((_WIDE,), dtype="u2"),
        holders=np.zeros(LANES + 1, "i8"),
        gains=aligned((LANES + 1, _WIDE), dtype="u4"),
    )


@cache
def _whole_weights() -> Array:
    weights = np.zeros((LANES + 1, LANES + 1, LANES), "u4")
    for players, a, b in np.ndindex(weights.shape):
        if a + b <= players:
            unit = math.lcm(*range(1, players + 1))
            weights[players, a, b] = unit // (a * math.comb(a + b, a)) if a else unit
    return weights


@inlined
def credit_in_tiles(
    pairing: Pairing,
    tiles: Tiles,
    groups: PathGroups,
    counts: tuple[int, int],
    slots: Slots,
    values: Array,
) -> bool:
    """Fill `values` (slot, B) for a leaf of value 1. Returns False if slots or sums do not fit."""
    if slots.number > LANES:
        return False
    share = pairing.weights[0, 1, 0]  # of one row in the whole background
    alone, firsts = _alone_and_firsts(groups, slots)
    remaining = firsts << 1 | (alone != 0)  # the lowest bit stands for the game of those alone
    while remaining:
        first, game = lowest_bit(remaining) - 1, _Game(firsts, alone | firsts, 0, alone)
        remaining &= remaining - 1
        if first >= 0:
            own = int64(groups.mates[0, first])
            game = _Game(firsts & ~own, own, (alone | firsts) & ~own, own)
        players = bit_count(game.inner), bit_count(game.outer)
        tables = tiles.whole_weights[players[_INNER]], tiles.whole_weights[players[_OUTER] + 1]
        unit = 1.0 * tables[_INNER][0, 0] * tables[_OUTER][0, 0]
        if unit >= share * 2.0**32:
            return False
        for side, masks in enumerate((pairing.b_masks, pairing.a_masks)):
            _merge(masks, counts[side], groups.mates, game, tiles, side)
        for start in range(0, counts[0], _WIDE):
            for kind in range(2 if game.outer else 1):
                _fill_weights(tiles, kind, tables[kind], players[kind], start)
            _sum_gains(tiles, pairing.a_rows, counts, start, game)
            _store_values(tiles, start, counts[0], game, share / unit, values)
    return True


@inlined
def _alone_and_firsts(groups: PathGroups, slots: Slots) -> tuple[int, int]:
    """The players that are alone in their group, and the first slots of the other groups."""
    alone, firsts = first_lanes(slots.number), 0
    if slots.fixed >= 0:
        alone &= ~(1 << slots.fixed)
    for slot in range(LANES if slots.are_grouped else 0):
        if bit_count(groups.mates[0, slot]) > 1:
            alone &= ~(1 << slot)
            firsts |= groups.first_slots[0] & (1 << slot)
    return alone, firsts


@inlined
def _merge(masks: Array, count: int, mates: Array, game: _Game, tiles: Tiles, side: int) -> None:
    for start in range(0, count, _WIDE):
        lanes, remaining = load_wide(masks, (0, start), _WIDE), game.merged
        while remaining:
            first, group = remaining & -remaining, mates[0, lowest_bit(remaining)]
            lanes = lanes & ~group | only(at_most(1, lanes & group), filled(lanes, first))
            remaining ^= first
        store(tiles.masks, (side, start), lanes)
        store(tiles.sizes, (side, _INNER, start), bit_count(lanes & game.inner))
        store(tiles.sizes, (side, _OUTER, start), bit_count(lanes & game.outer))


@inlined
def _fill_weights(tiles: Tiles, kind: int, table: Array, players: int, first: int) -> None:
    """The outer players of a pattern weigh as if it had one more."""
    for a in range(players + 1):
        for lane in range(0, _WIDE, LANES):
            b = converted(load(tiles.sizes, (EXPLAINED, kind, first + lane)), np.uint32)
            store(tiles.weights, (kind, a, lane), picked(load(table, (a + (kind == _OUTER), 0)), b))


@inlined
def _sum_gains(
    tiles: Tiles, a_rows: Array, counts: tuple[int, int], first: int, game: _Game
) -> None:
    """Fill `gains` for the 64 explained patterns from `first` on."""
    a_masks, a_sizes, waiting = tiles.masks[BACKGROUND], tiles.sizes[BACKGROUND], np.uint64(0)
    b_masks = converted(load_wide(tiles.masks, (EXPLAINED, first), _WIDE), np.uint32)
    for slot in range(LANES + 1):
        store(tiles.gains, (slot, 0), filled(b_masks, 0))
    for start in range(0, counts[1] + _WIDE, _WIDE):  # a last round adds what is still waiting
        paired, is_last = 0, start >= counts[1]
        if not is_last:
            for b in range(min(_WIDE, counts[0] - first)):
                paired |= disjoint(a_masks, (start,), tiles.masks[EXPLAINED, np.uint64(first + b)])
            paired &= first_lanes(counts[1] - start)
        if waiting + bit_count(paired) > (0 if is_last else _WIDE):
            _add_terms(tiles, first_lanes(waiting), game.inner)
            waiting = np.uint64(0)
        while paired:
            a = np.uint64(start + lowest_bit(paired))
            paired &= paired - 1
            term = load_wide(tiles.weights, (_INNER, a_sizes[_INNER, a], 0), _WIDE) * a_rows[a]
            if game.outer:
                term = term * load_wide(tiles.weights, (_OUTER, a_sizes[_OUTER, a], 0), _WIDE)
            store(tiles.terms, (waiting, 0), only(at_most(b_masks & a_masks[a], 0), term))
            tiles.term_masks[waiting] = a_masks[a]
            waiting += np.uint64(1)


@inlined
def _add_terms(tiles: Tiles, in_use: int, inner: int) -> None:
    # All sets are found first, so that none is waited for after a mispredicted end of a loop.
    for slot in range(LANES):
        tiles.holders[slot] = ~disjoint(tiles.term_masks, (0,), 1 << slot)
    tiles.holders[_NO_SLOT] = disjoint(tiles.term_masks, (0,), inner)
    slots = inner | 1 << _NO_SLOT
    while slots:
        own = np.uint64(lowest_bit(slots))
        slots &= slots - 1
        gain, holders = load_wide(tiles.gains, (own, 0), _WIDE), tiles.holders[own] & in_use
        while holders:
            gain = gain + load_wide(tiles.terms, (0, lowest_bit(holders) * _WIDE), _WIDE)
            holders &= holders - 1
        store(tiles.gains, (own, 0), gain)


@inlined
def _store_values(
    tiles: Tiles, first: int, count: int, game: _Game, scale: float, values: Array
) -> None:
    total, slots = _gain(tiles.gains, _NO_SLOT), game.inner
    while slots:
        total = total + _gain(tiles.gains, lowest_bit(slots))
        slots &= slots - 1
    sizes = converted(load_wide(tiles.sizes, (EXPLAINED, _INNER, first), _WIDE), np.float64)
    loss = only(first_lanes(count - first), total / sizes)
    masks, slots = load_wide(tiles.masks, (EXPLAINED, first), _WIDE), game.credited
    while slots:
        slot = lowest_bit(slots)
        slots &= slots - 1
        value = _gain(tiles.gains, slot) - only(at_most(1, masks & 1 << slot), loss)
        store(values, (slot, first), value * scale)


@inlined
def _gain(gains: Array, slot: int) -> Any:
    return converted(load_wide(gains, (slot, 0), _WIDE), np.float64)
