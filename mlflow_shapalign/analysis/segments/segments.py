"""`Analysis.segments`, `Analysis.segment_importance` and the findings about them."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from mlflow_shapalign import deadlines
from mlflow_shapalign.analysis.accumulators.statistic import Leaders
from mlflow_shapalign.analysis.groups.grouping import Grouping
from mlflow_shapalign.analysis.passes.budget import PERMUTATION_SHARE, deadline
from mlflow_shapalign.analysis.passes.permutation import PermutationPass
from mlflow_shapalign.analysis.passes.shap import ShapBlock
from mlflow_shapalign.analysis.score import score_part, with_own_classes
from mlflow_shapalign.analysis.segments.losses import LossFinding, RowLosses
from mlflow_shapalign.analysis.segments.reliance import Reliance, RelianceFinding
from mlflow_shapalign.analysis.segments.segmentation import (
    FALSE_FINDINGS,
    Segmentation,
    level_means,
    segmentations,
)
from mlflow_shapalign.data import Floats
from mlflow_shapalign.importance.batching import SLACK
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.results.analysis import Score
from mlflow_shapalign.results.names import FEWEST_ROWS_DESCRIBED, PERMUTATION
from mlflow_shapalign.results.segments import SEGMENT_COLUMNS

_MOST_CELLS = 2**22  # of |SHAP| kept for each perturbation
_WANTED_PER_LEVEL = 100  # explained rows, before a stable ranking may stop the pass
_MOST_FINDINGS = 3  # of each kind; the table marks them all


class Segments:
    """Scores the levels on creation, and keeps |SHAP| until the leading features are known."""

    def __init__(self, problem: Problem, grouping: Grouping, pfi: PermutationPass) -> None:
        self._problem, self._groups = problem, grouping.players.members.values()
        self._segmentations = segmentations(problem)
        levels = sum(len(one.levels) for one in self._segmentations)
        self._threshold = FALSE_FINDINGS / max(1, levels)  # Bonferroni's correction
        self._used = problem.features.holding(problem.compiled.used_features)
        self._most_rows = _MOST_CELLS // len(self._used) if levels else 0
        self._sizes: dict[str, list[Floats]] = defaultdict(list)
        self._scores: dict[tuple[str, int], Score | None] = {}
        self._by_loss: dict[str, dict[int, LossFinding]] = defaultdict(dict)
        if levels:
            until, lost = deadline(problem, PERMUTATION_SHARE), "fewer scores for the segments"
            with problem.stopwatch.timing(PERMUTATION), deadlines.optional(lost, until + SLACK):
                self._score(pfi, until)

    @property
    def rows_wanted(self) -> int:
        """How many rows to explain, so that each level has `_WANTED_PER_LEVEL`, or all its rows."""
        last_positions = [
            np.flatnonzero(one.codes == code)[:_WANTED_PER_LEVEL][-1]
            for one in self._segmentations
            for code in range(len(one.levels))
        ]
        return min(self._most_rows, max(last_positions, default=0) + 1)

    def _score(self, pfi: PermutationPass, until: float) -> None:
        problem, metric = self._problem, pfi.own_metric
        if not metric or not pfi.predictions:
            return
        predictions = with_own_classes(problem, metric, pfi.predictions)
        losses = RowLosses.of(problem, metric, predictions)
        for one in self._segmentations:
            codes = one.codes[predictions.positions]
            for code in range(len(one.levels)):
                deadlines.check()
                part = predictions.only(codes == code)
                self._scores[one.column, code] = score_part(problem, metric, part, until)
            if losses:
                self._by_loss[one.column] = losses.judge(one, self._threshold)

    def update(self, block: ShapBlock) -> None:
        if (wanted := self._most_rows - block.positions[0]) > 0:
            for perturbation, values in block.values.items():
                self._sizes[perturbation].append(np.abs(values[:wanted, self._used]).mean(axis=2))

    def result(self, leaders: Leaders) -> dict[str, Any]:
        findings = [
            f"{one.column!r} has no segments: under {FEWEST_ROWS_DESCRIBED} rows have a value."
            for one in self._segmentations
            if not one.levels
        ]
        if not self._sizes:
            return {"findings": findings}
        reliance, rows, tables = self._reliance(leaders), [], []
        shifts: list[RelianceFinding] = []
        for one in (one for one in self._segmentations if one.levels):
            own = next((members for members in self._groups if one.column in members), ())
            by_reliance = reliance.judge(one, own, self._threshold)
            tables.append(reliance.table(one))
            rows += self._rows(one, tables[-1], by_reliance)
            shifts += by_reliance.values()
        losses = [found for column in self._by_loss.values() for found in column.values()]
        losses.sort(key=lambda found: (found.served != "worse", -found.ratio))
        shifts.sort(key=lambda found: -found.rise)
        findings += [found.text for found in losses[:_MOST_FINDINGS]]
        findings += [found.text for found in shifts[:_MOST_FINDINGS]]
        return {
            "segments": pd.DataFrame(rows, columns=SEGMENT_COLUMNS),
            "segment_importance": pd.concat(tables, ignore_index=True),
            "findings": findings,
        }

    def _reliance(self, leaders: Leaders) -> Reliance:
        names = self._problem.features.names
        place = {names[feature]: at for at, feature in enumerate(self._used)}
        features = [name for name in leaders.features if name in place]
        sizes = np.concatenate(self._sizes[leaders.perturbation]).T[[place[n] for n in features]]
        return Reliance(features, sizes, level_means(self._problem, np.arange(sizes.shape[1])))

    def _rows(
        self, one: Segmentation, importance: pd.DataFrame, by_reliance: dict[int, RelianceFinding]
    ) -> list[dict[str, Any]]:
        ranked = importance[importance["importance"] > 0].sort_values("importance", kind="stable")
        top_feature = dict(zip(ranked["level"], ranked["feature"], strict=True))  # the last stays
        rows = []
        for code, level in enumerate(one.levels):
            row = {"column": one.column, "level": level, "rows": int((one.codes == code).sum())}
            if score := self._scores.get((one.column, code)):
                row["score"] = score.value
                if score.low is not None:
                    row |= {"low": score.low, "high": score.high}
            if level in top_feature:
                row["top_feature"] = top_feature[level]
            if code in self._by_loss[one.column]:
                row["served"] = self._by_loss[one.column][code].served
            if code in by_reliance:
                row["leans_on"] = by_reliance[code].feature
            rows.append(row)
        return rows
