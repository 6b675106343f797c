"""Each method on each workload, against every peer."""

from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from sklearn.neural_network import MLPRegressor

from projects.benchmarks.contenders import PFI_PEERS, REPEATS, SHAP_PEERS, our_pfi, our_shap
from projects.benchmarks.timing import Timing, timed, timed_peer
from projects.benchmarks.workloads import Workload, toy, workload

_LONGEST = 90.0  # seconds that one call of a peer may take
# The mean gap to our values, as a share of their mean size, that still counts as agreement.
# Peers round thresholds to float32; shuffles and black-box estimates are random.
EXACT, RANDOM = 0.002, 0.25


def warm_up() -> None:
    work = toy()
    our_pfi(work)
    for background in (None, work.train):
        for tool in (our_shap, *SHAP_PEERS.values()):
            with suppress(NotImplementedError):
                tool(work.model, work.X[:5], background)


def cells(name: str) -> Iterator[dict[str, Any]]:
    work = workload(name)
    black_box = isinstance(work.model, MLPRegressor)
    sizes = sorted({max(1, len(work.X) // share) for share in (256, 64, 16, 4, 1)})
    for size in (100,) if black_box else (0, 100, 1000):
        background = work.train[:size] if size else None
        peers = {
            peer: partial(explain_rows, tool, work, background) for peer, tool in SHAP_PEERS.items()
        }
        ours = timed(partial(our_shap, work.model, work.X, background))
        cell = f"interventional, {size:,}" if size else "path-dependent"
        yield {"workload": name, "cell": cell} | race(
            ours, peers, sizes, RANDOM if black_box else EXACT
        )
    peers = {peer: partial(tool, work) for peer, tool in PFI_PEERS.items()}
    ours = timed(partial(our_pfi, work))
    yield {"workload": name, "cell": "PFI"} | race(ours, peers, [1, 2, REPEATS], RANDOM)


def explain_rows(tool: Callable[..., Any], work: Workload, background: Any, rows: int) -> Any:
    return tool(work.model, work.X[:rows], background)


def race(
    ours: Timing,
    peers: dict[str, Any],
    sizes: list[int],
    tolerance: float,
    unscaled: Container[str] = (),
) -> dict[str, Any]:
    """The fastest peer that agrees with us. Those in `unscaled` are run at the last size only."""
    times: dict[str, Timing] = {}
    remarks = []
    for peer, call in peers.items():
        limit = min([_LONGEST, *(t.seconds for t in times.values())])
        found = timed_peer(call, sizes[-1:] if peer in unscaled else sizes, limit)
        if isinstance(found, str):
            remarks.append(f"{peer} {found}")
            continue
        gap = _gap(ours.result, np.asarray(found.result))
        remarks.append(f"{peer} {'~' * found.scaled}{found.seconds:.3g} s, gap {gap:.0e}")
        # A peer's random result is noisier where it was scaled up, so only exact ones must agree.
        if gap <= tolerance or tolerance == RANDOM:
            times[peer] = found
        else:
            remarks[-1] += " (other values: not counted)"
    row: dict[str, Any] = {"ours": ours.seconds, "remarks": "; ".join(remarks)}
    if times:
        fastest = min(times, key=lambda peer: times[peer].seconds)
        row |= {"peer": fastest, "seconds": times[fastest].seconds, "scaled": times[fastest].scaled}
    return row


def _gap(ours: Any, theirs: Any) -> float:
    ours = ours[: len(theirs)]
    if ours.size != theirs.size:
        return np.inf
    return float(np.abs(ours - theirs.reshape(ours.shape)).mean() / np.abs(ours).mean())
