"""Which of a run's logged hold-outs belongs to which of its models.

A loop over folds logs each hold-out either before its model or after it, so a model between two
hold-outs could belong to either. How the loop starts and ends tells which. Until that is known
the model waits, since another fold's hold-out is part of its training rows.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from enum import Enum
from itertools import count
from typing import NamedTuple


class Unpaired(Enum):
    """Why a model has none of its run's hold-outs."""

    NO_HOLD_OUT = (
        "No hold-out data was given. Call shapalign.autolog(eval_data=(X_test, y_test)), or in the "
        'run mlflow.log_input(mlflow.data.from_pandas(test, targets="label"), context="eval"), '
        "or set MLFLOW_SHAPALIGN_DATA and MLFLOW_SHAPALIGN_TARGET."
    )
    WAITING = (
        "The model's own hold-out may be still to come, so it is analysed only if its run ends "
        "without an error, in a with block or by mlflow.end_run(). To have it analysed at once, "
        "log each hold-out before its model."
    )
    AMBIGUOUS = (
        "The run logged several hold-outs, and their order does not show which is this model's. "
        "Log each fold in a nested run of its own, or analyse the model with: shapalign analyze"
    )
    AFTER_LOOP = (
        "The model was logged after a loop over folds, whose hold-outs may be its training rows. "
        "Log a hold-out of its own before it."
    )


class ModelEvent(NamedTuple):
    source: Hashable  # its name and type, which each iteration of a loop repeats
    position: int  # how many hold-outs the run had logged before it
    has_fallback: bool = False  # there is a general hold-out: `eval_data`, or a file


class HoldOutEvent(NamedTuple):
    source: Hashable  # its context and name
    digest: str


def pair(
    models: Sequence[ModelEvent], hold_outs: Sequence[HoldOutEvent], *, finished: bool
) -> list[int | Unpaired]:
    """For each model, the index of its hold-out, or why it has none."""
    if not models or not hold_outs:
        return [Unpaired.NO_HOLD_OUT] * len(models)
    loop = _Loop.of(models, hold_outs)
    # A run that has put each hold-out before its model from the start is assumed to continue so.
    is_regular = loop.first == 0 and loop.opens_with_hold_out and not loop.is_uneven
    has_one_open_end = loop.opens_with_hold_out != loop.closes_with_hold_out
    is_order_known = is_regular or (has_one_open_end and not loop.is_uneven)
    last_fold = models[loop.last].position - (1 if loop.opens_with_hold_out else 0)
    has_one_hold_out = len({hold_out.digest for hold_out in hold_outs}) == 1

    def hold_out_of(number: int, model: ModelEvent) -> int | Unpaired:
        before, after = model.position - 1, model.position
        if model.position == 0:
            # It stays on the general hold-out if it may be a baseline before a loop over folds.
            keeps_fallback = model.has_fallback and (not finished or number < loop.first)
            return Unpaired.NO_HOLD_OUT if keeps_fallback else after
        if not (is_regular or finished):
            return Unpaired.WAITING
        if has_one_hold_out:
            return before
        if not is_order_known:
            return Unpaired.AMBIGUOUS
        if number <= loop.last:
            return before if loop.opens_with_hold_out else after
        # A final model needs a hold-out that is no fold's.
        if before > last_fold:
            return before
        if not finished:
            return Unpaired.WAITING
        return after if last_fold < after < len(hold_outs) else Unpaired.AFTER_LOOP

    return [hold_out_of(number, model) for number, model in enumerate(models)]


class _Loop(NamedTuple):
    """The part of a run that repeats, or the whole run if no part does."""

    first: int  # the index of its first model
    last: int
    opens_with_hold_out: bool
    closes_with_hold_out: bool
    is_uneven: bool  # one iteration logs an extra model, so it is unclear where iterations start

    @classmethod
    def of(cls, models: Sequence[ModelEvent], hold_outs: Sequence[HoldOutEvent]) -> "_Loop":
        # Models of the same name and type between two hold-outs are numbered 0, 1, ...
        seen: defaultdict[Hashable, Iterator[int]] = defaultdict(count)
        steps = [(one.source, next(seen[one.source, one.position])) for one in models]
        turns = Counter(steps)
        looped = [number for number, step in enumerate(steps) if turns[step] > 1]
        uses = Counter(hold_out.source for hold_out in hold_outs)
        of_folds = {i for i, one in enumerate(hold_outs) if uses[one.source] > 1 or not looped}
        first, last = (looped[0], looped[-1]) if looped else (0, len(models) - 1)
        opens, closes = models[first].position - 1 in of_folds, models[last].position in of_folds
        is_uneven = any(turns[step] == 1 and step[1] > 0 for step in steps[first:last])
        return cls(first, last, opens, closes, is_uneven and bool(looped))
