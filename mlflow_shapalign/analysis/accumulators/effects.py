"""How the model uses each feature: its mean SHAP value, prediction and residual at each level."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from mlflow_shapalign.analysis.accumulators.directions import directions
from mlflow_shapalign.analysis.accumulators.level_means import LevelMeans
from mlflow_shapalign.analysis.accumulators.statistic import Leaders
from mlflow_shapalign.analysis.alerts.label_signal import label_signal
from mlflow_shapalign.analysis.groups.grouping import Grouping
from mlflow_shapalign.analysis.levels import Level, cut
from mlflow_shapalign.analysis.passes.shap import ShapBlock
from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.importance.batching import BLOCK_CELLS
from mlflow_shapalign.importance.permutation.predictions import responses_of
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.results.effects import EFFECT_COLUMNS
from mlflow_shapalign.results.names import FEWEST_ROWS_DESCRIBED, INTERVENTIONAL

_MOST_ROWS = 10_000
_MOST_CELLS = 2 * BLOCK_CELLS
_MOST_CURVES = 1000  # a curve is one feature's effect on one output
_MOST_OUTPUTS = 50
_FEATURES_IF_UNUSED = 60  # another version may use a feature that this one ignores
# Fewer bins for the many small features of a wide model save time and space.
_LEADERS, _BINS, _BINS_OF_THE_REST = 20, 10, 4
_DIGITS = 5


class Effects:
    """Keeps a random sample of SHAP values until the features are ranked, and then bins it."""

    def __init__(self, problem: Problem, grouping: Grouping) -> None:
        self._problem = problem
        self._outputs = problem.model.outputs[:_MOST_OUTPUTS]
        self._used = problem.features.holding(problem.compiled.used_features)
        self._wanted = min(_MOST_ROWS, _MOST_CELLS // (len(self._used) * len(self._outputs)))
        self._values: list[Floats] = []
        self._margins: list[Floats] = []

    def update(self, block: ShapBlock) -> None:
        if (wanted := self._wanted - block.positions[0]) > 0:
            values = block.values[INTERVENTIONAL][:wanted, :, :_MOST_OUTPUTS]
            self._values.append(values.transpose(1, 2, 0)[self._used])
            self._margins.append(block.outputs[:wanted])

    def result(self, leaders: Leaders) -> dict[str, Any]:
        if sum(map(len, self._margins)) < FEWEST_ROWS_DESCRIBED:
            return {}
        problem, margins = self._problem, np.concatenate(self._margins)
        rows = problem.resampling.order[: len(margins)]
        predicted = responses_of(problem, rows, margins).T[:_MOST_OUTPUTS]
        labels = labels_by_output(problem, rows)[:_MOST_OUTPUTS]
        means = LevelMeans.of_first(problem, len(rows))
        effects = self._effects(leaders, rows, means, predicted, labels)
        return {
            "effects": effects,
            "directions": directions(effects),
            "predictions": prediction_table(self._outputs, means, predicted, labels),
        }

    def _effects(
        self, leaders: Leaders, rows: Indices, means: LevelMeans, predicted: Floats, labels: Floats
    ) -> pd.DataFrame:
        names, outputs = self._problem.features.names, len(self._outputs)
        values = dict(zip((names[at] for at in self._used), np.dstack(self._values), strict=True))
        shown = [
            name
            for rank, name in enumerate(leaders.features)
            if name in values or rank < _FEATURES_IF_UNUSED
        ][: _MOST_CURVES // outputs]
        unused, residuals = np.zeros_like(predicted), labels - predicted
        keys: list[tuple[Any, ...]] = []
        parts = []
        frame = self._problem.rows.take(rows).select(shown).frame()
        for rank, (name, column) in enumerate(frame.items()):
            codes, levels = cut(column, _BINS if rank < _LEADERS else _BINS_OF_THE_REST)
            counts = np.bincount(codes, minlength=len(levels)).tolist()
            keys += [
                (name, output, *level, count)
                for output in self._outputs
                for level, count in zip(levels, counts, strict=False)
            ]
            series = np.concatenate([values.get(name, unused), predicted, residuals])
            found = np.array(means.by_level(series, codes, len(levels)))
            parts.append(found.reshape(len(found), 3, outputs * len(levels)))
        table = pd.DataFrame(keys, columns=["feature", "output", *Level._fields, "rows"])
        mean, error, spread, independent = np.dstack(parts)
        margin = stdtrit(np.maximum(independent[0] - 1, 1), 0.975) * error[0]
        figures = [mean[0], mean[0] - margin, mean[0] + margin, spread[0]]
        figures += [mean[1], error[1], mean[2], error[2]]
        columns = EFFECT_COLUMNS[len(table.columns) :]
        rounded = _rounded(np.array(figures))
        return table.join(pd.DataFrame(rounded.T, columns=columns))


def labels_by_output(problem: Problem, rows: Indices) -> Floats:
    """(outputs, rows): what each prediction estimates. NaN where it is no estimate of a label."""
    model, labels = problem.model, problem.labels
    is_score = model.task == "ranking" or model.loss.name == "custom" or not model.has_probabilities
    if labels is None or labels.event_bounds is not None or is_score:
        return np.full((len(model.outputs), len(rows)), np.nan)
    y = labels.values[rows]
    return np.where(np.isnan(y).any(axis=1), np.nan, label_signal(model, y).T)


def prediction_table(
    outputs: tuple[str, ...], means: LevelMeans, predicted: Floats, labels: Floats
) -> pd.DataFrame:
    centred = predicted - means.overall(predicted).mean[:, None]
    level, variance, label, residual = map(
        means.overall, (predicted, centred**2, labels, (labels - predicted) ** 2)
    )
    spread = level.spread
    return pd.DataFrame(
        {
            "output": outputs,
            "mean": level.mean,
            "mean_se": level.error,
            "spread": spread,
            "spread_se": variance.error / np.where(spread > 0, 2 * spread, 1),
            "label_mean": label.mean,
            "label_mean_se": label.error,
            "rms_residual": np.sqrt(residual.mean),
        }
    )


def _rounded(figures: Floats) -> Floats:
    """Round each row to `_DIGITS` digits below its standard deviation, to keep the JSON small."""
    sizes = np.nan_to_num(pd.DataFrame(figures.T).std().to_numpy())
    digits = _DIGITS - np.log10(np.where(sizes > 0, sizes, 1e-10)).astype(int)
    return np.array([row.round(places) for row, places in zip(figures, digits, strict=True)])
