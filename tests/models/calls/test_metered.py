"""A black box's calls are cut to the memory that it needs."""

import time
from contextlib import nullcontext

import numpy as np
import pytest

from mlflow_shapalign import clock, deadlines
from mlflow_shapalign.data import Table
from mlflow_shapalign.models.calls.metered import Metered

ROWS = Table.of(np.arange(20_000.0)[:, None])


def sizes_of_calls(bytes_per_row=0, bytes_per_call=0):
    sizes = []

    def predict(rows):
        sizes.append(len(rows))
        held = np.ones((bytes_per_call + bytes_per_row * len(rows)) // 8)
        time.sleep(0.02 if held.size else 0)
        return rows.data

    assert (Metered(predict)(ROWS) == ROWS.data).all()
    return sizes


def test_a_hungry_model_never_gets_500_mb_of_rows():
    assert max(sizes_of_calls(bytes_per_row=30_000)) * 30_000 < 500e6


@pytest.mark.parametrize("bytes_per_call", [0, 60_000_000])
def test_a_model_whose_memory_does_not_grow_gets_large_batches(bytes_per_call):
    sizes = sizes_of_calls(bytes_per_call=bytes_per_call)
    assert sizes[0] <= 8
    assert max(sizes) > 8000


def test_a_check_of_128_rows_is_one_call_from_the_start():
    centred = Metered(lambda rows: rows.data - rows.data.mean())
    assert centred(ROWS.take(slice(128)))[0, 0] == -63.5


def test_it_stops_at_the_deadline():
    with deadlines.until(clock.now() - 1), pytest.raises(deadlines.OutOfTime):
        Metered(lambda rows: pytest.fail("called"))(ROWS)


@pytest.mark.parametrize(("per_row", "per_call"), [(0.01, 0), (0, 1)])
def test_only_hopeless_work_is_given_up_early(monkeypatch, per_row, per_call):
    seconds = [0.0]

    def predict(rows):
        seconds[0] += per_call + per_row * len(rows)
        return rows.data

    monkeypatch.setattr(clock, "now", lambda: seconds[0])
    with deadlines.until(30), pytest.raises(deadlines.OutOfTime) if per_row else nullcontext():
        Metered(predict)(ROWS)
    assert seconds[0] < 10
