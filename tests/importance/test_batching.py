import itertools
import subprocess
import sys

from mlflow_shapalign.deadlines import NO_DEADLINE
from mlflow_shapalign.importance.batching import BatchScheduler


def test_long_work_shows_progress_on_stderr(monkeypatch, capsys):
    monkeypatch.setattr("tqdm.std.time", itertools.count(step=5).__next__)
    with BatchScheduler("Explaining", 100, 10, 50, NO_DEADLINE) as scheduler:
        assert [block.stop for block in scheduler.up_to(100)] == [10, 60, 100]
    shown = capsys.readouterr()
    assert "60/100" in shown.err
    assert not shown.out


def test_it_leaves_no_thread_and_no_multiprocessing_method_behind():
    script = """
import multiprocessing, threading
from mlflow_shapalign.deadlines import NO_DEADLINE
from mlflow_shapalign.importance.batching import BatchScheduler
with BatchScheduler("Explaining", 9, 1, 9, NO_DEADLINE) as scheduler:
    list(scheduler.up_to(9))
print(multiprocessing.get_start_method(allow_none=True), threading.active_count())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == [
        "None",
        "1",
    ]
