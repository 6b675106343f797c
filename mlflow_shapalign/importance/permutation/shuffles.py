"""A model's outputs when one player at a time takes its values from a donor row."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mlflow_shapalign.data import Floats, Indices, Table, blocks
from mlflow_shapalign.importance.batching import BLOCK_CELLS
from mlflow_shapalign.importance.compiled import CompiledModel, RowBlock
from mlflow_shapalign.importance.mixes import TreeMixer
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.sparse_pair import SparsePair, is_wide_sparse, predict_pairs
from mlflow_shapalign.kernels.mixed_rows import Mixes
from mlflow_shapalign.kernels.shuffled import shuffled_outputs
from mlflow_shapalign.models.combined import MemberOutputs
from mlflow_shapalign.models.model import Linear, Model, Predict

# Outputs (rows, outputs) and shuffled outputs (rows, repeats, players, outputs).
Outputs = tuple[Floats, Floats]


class Donors(NamedTuple):
    """Each is (rows, repeats, players), or (rows, repeats, 1) if the players share their donors."""

    drawn: Indices  # the row that was drawn, which counts in the intervals
    giving: Indices  # the row whose values are taken; another one only in conditional PFI


def outputs_task(
    compiled: CompiledModel, players: Players, pool: RowBlock, own: Indices, donors: Indices
) -> Callable[[], Outputs]:
    """A task that gives the outputs of the pool's rows `own`, plain and shuffled.

    `donors` is `Donors.giving`.
    """
    in_pairs = is_wide_sparse(pool.table) and donors.shape[2] == 1
    predict_shuffled = _predict_sparse if in_pairs else _predict_shuffled
    choice = players.of_feature.clip(max=donors.shape[2] - 1)  # of each feature among the donors
    tasks: list[tuple[Callable[[], Outputs], TreeMixer | None]] = []
    for member, trees in compiled.members:
        mixer = None
        if trees:
            if trees.trees.combines_features:
                trees, combining = trees.halves
                mixer = TreeMixer.of(combining, players.of_feature, pool, choice)
            slots, encoded = trees.path_slots(players.of_feature), pool.encoded_for(trees)
            task = partial(
                shuffled_outputs, trees.packed, slots, len(players), encoded,
                donor_of_column=choice[trees.trees.source[trees.packed.columns]],
            )  # fmt: skip
        elif member.linear:
            task = partial(_shuffle_terms, member.linear, players, pool.columns_of(member.linear))
        else:
            task = partial(predict_shuffled, member.predict, players, pool.table)
        tasks.append((partial(task, own, donors), mixer))
    return partial(_combine, compiled.model, tasks, len(players), own, donors)


def _combine(
    model: Model,
    tasks: Sequence[tuple[Callable[[], Outputs], TreeMixer | None]],
    players: int,
    own: Indices,
    donors: Indices,
) -> Outputs:
    if not any(mixer for _, mixer in tasks):
        plains, shuffles = zip(*(task() for task, _ in tasks), strict=True)
        return model.combine(plains), model.combine(shuffles)
    # A mix for each row and repeat. Its cases are each player shuffled in turn, and then none.
    (rows, repeats, _), outputs = donors.shape, MemberOutputs()
    start = np.broadcast_to(np.arange(players + 1), (rows * repeats, players + 1))
    stop = np.minimum(start + 1, players)
    mixes = Mixes(own.repeat(repeats), donors.reshape(len(start), -1), start, stop, players + 1)
    for task, mixer in tasks:
        plain, shuffled = task()
        cases = np.hstack([np.concatenate(shuffled), plain.repeat(repeats, axis=0)[:, None]])
        outputs.append(cases + mixer(mixes, outputs) if mixer else cases)
    combined = model.combine(outputs).reshape(rows, repeats, players + 1, -1)
    return combined[:, 0, -1], combined[:, :, :-1]


def _shuffle_terms(
    linear: Linear, players: Players, columns: Any, own: Indices, donors: Indices
) -> Outputs:
    """A shuffle swaps one of a linear member's terms for the donor's."""
    needed, place = np.unique(np.append(own, donors), return_inverse=True)
    terms = linear.terms(columns[needed], players.of_feature, len(players))
    plain = terms[place[: len(own)]]
    outputs = plain.sum(axis=1)
    shuffled = terms[place[len(own) :].reshape(donors.shape), np.arange(len(players))]
    # Subtracting first gives exactly no change where the donor has the same value.
    shuffled -= plain[:, None, :-1]
    shuffled += outputs[:, None, None]
    return outputs, shuffled


def _predict_shuffled(
    predict: Predict, players: Players, pool: Table, own: Indices, donors: Indices
) -> Outputs:
    repeats, count = donors.shape[1], len(players)
    donors, outputs = np.broadcast_to(donors, (len(own), repeats, count)), []
    # Each row is predicted once per repeat and player, and then once more as it is.
    per_row = repeats * count + 1
    for batch in blocks(len(own) * per_row, BLOCK_CELLS // len(pool.names)):
        row, case = np.divmod(np.arange(batch.start, batch.stop), per_row)
        repeat, player = np.divmod(case, count)
        donor = np.where(repeat < repeats, donors[row, repeat % repeats, player], own[row])
        source = np.where(players.of_feature[:, None] == player, donor, own[row])
        outputs.append(predict(pool.gather(source, own[row])))
    cases = np.concatenate(outputs).reshape(len(own), per_row, -1)
    return cases[:, -1], cases[:, :-1].reshape(len(own), repeats, count, -1)


def _predict_sparse(
    predict: Predict, players: Players, pool: Table, own: Indices, donors: Indices
) -> Outputs:
    """The same, leaving out the shuffles that change nothing."""
    ends = zip(own.repeat(donors.shape[1]).tolist(), donors.ravel().tolist(), strict=True)
    pairs = [SparsePair(pool, row, donor, players) for row, donor in ends]
    outputs = predict_pairs(predict, pool, pairs, map(SparsePair.one_at_a_time, pairs))
    plain = np.stack([found[0] for found in outputs[:: donors.shape[1]]])
    shuffled = np.tile(plain[:, None, None], (1, donors.shape[1], len(players), 1))
    for case, pair, found in zip(np.ndindex(donors.shape[:2]), pairs, outputs, strict=True):
        shuffled[case][pair.differing] = found[1:]
    return plain, shuffled
