"""Many models at once: which score best, which are odd, and how far their ranks agree."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from mlflow_shapalign.comparison.comparable import same_hold_out
from mlflow_shapalign.comparison.score_change import ScoreChange
from mlflow_shapalign.results.analysis import shares_of
from mlflow_shapalign.results.names import INTERVENTIONAL
from mlflow_shapalign.results.overview import Digest, Overview

_FALSE_SPLIT = 0.05  # the chance that one of several equally good models is called worse
_TRIVIAL = 0.01  # a share of the loss that counts as a tie, however sure it is
_SPOIL_THE_SCORE = {"leak", "training_rows"}
_MAPPED_FEATURES = 50
_FEWEST_FOR_ODD = 3
# A model is odd if its shares are this far from the typical ones (Hellinger distance), and this
# many times as far as the median model's.
_ODD_DISTANCE, _ODD_RATIO = 0.2, 2.5


class Entry(NamedTuple):
    model_id: str
    name: str
    run_id: str
    link: str
    digest: Digest


def overview_of(subject: str, entries: Sequence[Entry], left_out: dict[str, str]) -> Overview:
    sets = _by_hold_out(entries)
    tied = _tied_with_best(sets[0]) if len(sets[0]) > 1 or len(entries) == 1 else set()
    rows = [
        _row(entry) | {"hold_out": number, "tied_with_best": entry.model_id in tied}
        for number, members in enumerate(sets, 1)
        for entry in members
    ]
    table = pd.DataFrame(rows).set_index("model_id")
    stored = {entry.model_id: entry.digest.importance for entry in entries}
    importance = pd.DataFrame(
        [
            dict(zip(stored[m].index, stored[m].columns[INTERVENTIONAL], strict=True))
            for m in table.index
        ],
        table.index,
        dtype=float,
    )
    shares = importance.apply(shares_of, axis=1)
    # Beside a leak, the other features' ranks mean nothing.
    ranks = _ranks(
        importance[table["trusted"] | (not table["trusted"].any())].dropna(axis=1, how="all")
    )
    leading = shares.fillna(0).pow(2).sum().nlargest(_MAPPED_FEATURES).index
    return Overview(
        subject=subject,
        table=table,
        ranks=ranks,
        shares=shares[leading],
        odd_ones=_odd_ones(shares.fillna(0)),
        left_out=left_out,
    )


def _by_hold_out(entries: Sequence[Entry]) -> list[list[Entry]]:
    """The sets whose scores can be compared: the largest first, and in each the best first."""
    sets: dict[tuple[object, ...], list[list[Entry]]] = {}
    for entry in entries:
        score, scope = entry.digest.score, entry.digest.scope
        similar = sets.setdefault(
            (score.metric, score.rows, scope.label_digest) if score else (), []
        )
        for members in similar:
            if not score or same_hold_out(members[0].digest.scope, scope):
                members.append(entry)
                break
        else:
            similar.append([entry])

    def place(entry: Entry) -> tuple[bool, float]:
        return not _is_trusted(entry), -entry.digest.score.value if entry.digest.score else 0

    found = [sorted(members, key=place) for similar in sets.values() for members in similar]
    return sorted(found, key=lambda members: (not members[0].digest.score, -len(members)))


def _is_trusted(entry: Entry) -> bool:
    return not any(alert.kind in _SPOIL_THE_SCORE for alert in entry.digest.alerts)


def _tied_with_best(members: list[Entry]) -> set[str]:
    """By paired resamples. The best was picked from many, so its lead must be all the clearer."""
    trusted = list(filter(_is_trusted, members))
    errors = ndtri(1 - _FALSE_SPLIT / max(2, len(trusted) * (len(trusted) - 1) / 2))
    return {
        entry.model_id
        for entry in trusted
        if (change := ScoreChange.of(trusted[0].digest.score, entry.digest.score))
        and not change.is_beyond(_TRIVIAL, errors)
    }


def _row(entry: Entry) -> dict[str, object]:
    score, row = entry.digest.score, entry._asdict()
    del row["digest"]
    figures = [score.value, score.low, score.high] if score else [None] * 3
    return row | {
        "metric": score.metric if score else "",
        **dict(zip(("score", "low", "high"), np.array(figures, float), strict=True)),
        "trusted": _is_trusted(entry),
        "alerts_checked": entry.digest.scope.alerts_checked,
        "alerts": ",".join(dict.fromkeys(alert.kind for alert in entry.digest.alerts)),
    }


def _ranks(importance: pd.DataFrame) -> pd.DataFrame:
    """Features that tie, as unused ones do, span all the ranks that they share."""
    best, middle, worst = (
        importance.rank(axis=1, ascending=False, method=ties) for ties in ("min", "average", "max")
    )
    ranks = pd.DataFrame(
        {
            "low": best.min().astype(int),
            "median": middle.median(),
            "high": worst.max().astype(int),
            "models": importance.count(),
        }
    )
    # A feature that few models have goes after the usual ones, however high they rank it.
    order = middle.fillna(len(ranks)).median().sort_values(kind="stable").index
    return ranks.loc[order].rename_axis("feature")


def _odd_ones(shares: pd.DataFrame) -> dict[str, str]:
    if len(shares) < _FEWEST_FOR_ODD:
        return {}
    typical = shares.median()
    gaps = np.sqrt(shares) - np.sqrt(typical / (typical.sum() or 1))
    distance = np.sqrt(gaps.pow(2).sum(axis=1) / 2)
    odd = distance[distance > max(_ODD_DISTANCE, _ODD_RATIO * distance.median())]
    found = {}
    for model in odd.sort_values(ascending=False).index:
        feature = gaps.loc[model].abs().idxmax()
        found[model] = (
            f"{feature!r} has {shares[feature][model]:.0%} of its importance, "
            f"against {typical[feature]:.0%} in the typical model."
        )
    return found
