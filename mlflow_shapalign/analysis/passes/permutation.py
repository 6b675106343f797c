"""PFI of the features and the groups, and whether it can serve as the benchmark."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from mlflow_shapalign import deadlines
from mlflow_shapalign.analysis.alerts.label_scale import label_scale
from mlflow_shapalign.analysis.alerts.no_skill import no_skill
from mlflow_shapalign.analysis.groups.grouping import Grouping
from mlflow_shapalign.analysis.passes.budget import PERMUTATION_SHARE, PREDICTION_SHARE, deadline
from mlflow_shapalign.errors import SettingsError
from mlflow_shapalign.importance.batching import SLACK
from mlflow_shapalign.importance.permutation.default_metric import (
    NoDefaultMetricError,
    importance_metric,
    own_metric,
)
from mlflow_shapalign.importance.permutation.metrics import Metric
from mlflow_shapalign.importance.permutation.predictions import Predictions, predict_labelled
from mlflow_shapalign.importance.permutation.scoring import PermutationResult, score_shuffles
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.importance.resampling import interval
from mlflow_shapalign.importance.running_mean import RunningMean
from mlflow_shapalign.results.analysis import Alert
from mlflow_shapalign.results.names import PERMUTATION

_FEWEST_LABELS = 30
_DOUBT_OF_ALERT = {
    "label_scale": "the labels are on another scale than the predictions",
    "no_skill": "the model scores no better on these rows than with their labels mixed up",
}


@dataclass(frozen=True)
class PermutationPass:
    """Each part is None where the labels or the model do not allow it."""

    doubt: str | None  # why PFI cannot serve as the benchmark, as a clause
    predictions: Predictions | None = None
    alerts: list[Alert] | None = None  # from testing the predictions against the labels
    own_metric: Metric | None = None  # the metric of `Analysis.score`
    metric: Metric | None = None  # the metric of PFI, which may be recalibrated
    result: PermutationResult | None = None

    def rows_for(self, wanted: int) -> int:
        """The rows of a further pass. A scorer may need all of PFI's, as one for queries does."""
        assert self.result
        scored = len(self.result.positions)
        return min(wanted, scored) if self.metric and self.metric.row_loss else scored

    def further(self, score: Callable[[Metric], PermutationResult], what: str) -> RunningMean:
        """Run a further pass by PFI's metric. Raises `OutOfTime` if it got to too few rows."""
        assert self.metric
        try:
            result = score(self.metric)
        except SettingsError:  # the scorer took all these rows for PFI, so it was given a part
            raise deadlines.OutOfTime from None
        if result.cut_short:
            if len(result.positions) < _FEWEST_LABELS:
                raise deadlines.OutOfTime
            deadlines.note_cut(f"fewer rows for {what}")
        return result.importances[0]


def permutation_pass(problem: Problem, grouping: Grouping) -> PermutationPass:
    if len(problem.labelled_positions) < 2:
        return PermutationPass(_too_few_labels(0))
    found, last = PermutationPass("the time limit left no time for it"), deadline(problem, 0.5)
    with problem.stopwatch.timing(PERMUTATION), deadlines.optional("no PFI", last + SLACK):
        until = deadline(problem, PREDICTION_SHARE)
        predictions = predict_labelled(problem, until, problem.settings.row_limit)
        alerts = _test_predictions(problem, predictions)
        try:
            own = own_metric(problem)
        except NoDefaultMetricError as error:
            return PermutationPass(f"{error.reason}, and no metric was named", predictions, alerts)
        found = replace(found, predictions=predictions, alerts=alerts, own_metric=own)
        metric = importance_metric(problem, own, predictions)
        players = (
            [problem.features, grouping.players] if grouping.has_groups else [problem.features]
        )
        until = deadline(problem, PERMUTATION_SHARE)
        result = score_shuffles(problem.with_effort(len(predictions.rows)), players, metric, until)
        if result.cut_short:
            deadlines.note_cut("fewer rows for PFI")
        doubt = _doubt_about(result, alerts, _has_one_label(predictions))
        return replace(found, doubt=doubt, metric=metric, result=result)
    return found


def _test_predictions(problem: Problem, predictions: Predictions) -> list[Alert] | None:
    model, labels = problem.model, problem.labels
    if len(predictions.rows) < _FEWEST_LABELS or _has_one_label(predictions):
        return None
    if model.task == "ranking":  # its scores compare only within a query
        return None
    if labels and labels.event_bounds is not None and not model.loss.is_survival:
        return None  # its output may be a risk or a time
    return [alert for test in (label_scale, no_skill) if (alert := test(problem, predictions))]


def _has_one_label(predictions: Predictions) -> bool:
    return bool((predictions.y == predictions.y[0]).all())


def _too_few_labels(scored: int) -> str:
    return f"only {scored} labelled rows were scored, and it needs {_FEWEST_LABELS}"


def _doubt_about(
    result: PermutationResult, alerts: list[Alert] | None, has_one_label: bool
) -> str | None:
    if len(result.positions) < _FEWEST_LABELS:
        return _too_few_labels(len(result.positions))
    if has_one_label:
        return "all rows have the same label"
    if alerts:
        return _DOUBT_OF_ALERT[alerts[0].kind]
    if not any((interval(mean.replicates())[0] > 0).any() for mean in result.importances):
        return "no feature's importance stands out from zero on these rows"
    return None
