"""`Analysis`, and its parts."""

from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import ConfigDict, Field, model_validator

from mlflow_shapalign.errors import listed
from mlflow_shapalign.results.droppable import DropTest
from mlflow_shapalign.results.effects import (
    DIRECTION_COLUMNS,
    EFFECT_COLUMNS,
    PREDICTION_COLUMNS,
    effects_table,
)
from mlflow_shapalign.results.migrations import migrate
from mlflow_shapalign.results.names import (
    GROUP_METHODS,
    INTERVENTIONAL,
    METHODS,
    PERTURBATIONS,
    STOP_LABELS,
    Perturbation,
    StopReason,
    Task,
    Verdict,
    metric_label,
    sign_of,
)
from mlflow_shapalign.results.segments import SEGMENT_COLUMNS, SEGMENT_IMPORTANCE_COLUMNS
from mlflow_shapalign.results.stored import AS_JSON, Result, table_with
from mlflow_shapalign.results.text import bullets, counted, number, paragraphs, wrapped_lines

SCHEMA_VERSION = 2
_FEATURES_IN_SUMMARY = 8


def _ranked(*methods: str) -> list[str]:
    parts = ("", "_low", "_high", "_rank", "_rank_low", "_rank_high")
    return [method + part for method in methods for part in parts]


_BEESWARM = table_with("output", "name", "value", "count", "level")
INTERACTION_COLUMNS = ("a", "b", "strength", "low", "high")


def shares_of(importance: pd.Series) -> pd.Series:
    return importance / (importance.sum() or 1)


class Recommendation(Result):
    """Which SHAP setting to use, and on how many rows."""

    perturbation: Perturbation
    verdict: Verdict
    sample_size: int | None  # None where the rows were not enough
    reason: str
    doubt: str | None = None  # why PFI could not serve as the benchmark, as a clause
    rows_needed: int | None = None  # an estimate, where `sample_size` is None and more rows help
    # In place of either size: the features that are too close to say which are in the top set.
    tied: list[str] = Field(default_factory=list)

    @property
    def rows_text(self) -> str:
        """The end of the sentence "Use this setting on ..."."""
        if self.sample_size:
            return counted(self.sample_size, "row")
        return f"about {self.rows_needed:,} rows" if self.rows_needed else "all the rows you have"


class Agreement(Result):
    """Mean overlap with PFI over depths 1 to `top_k`. None where a method did not run."""

    top_k: int
    interventional: float | None
    tree_path_dependent: float | None
    permutation: float | None  # PFI with itself, under resampling
    # Interventional minus path-dependent agreement: the 90% interval behind the verdict.
    difference_low: float | None
    difference_high: float | None
    # PFI's overlap with its own resamples at `top_k`. PFI is too noisy to judge a higher overlap.
    ceiling: float | None
    ceiling_low: float | None
    ceiling_high: float | None


class Check(Result):
    """One reason to trust the analysis, or to take care."""

    passed: bool
    title: str
    detail: str


class Alert(Result):
    """A finding that should stop a reviewer."""

    kind: str  # such as "leak" or "no_skill"
    features: list[str]  # those that it is about, if any
    text: str


class Score(Result):
    """The model's score on the hold-out, with a 95% interval. Higher is better, as in scikit-learn.

    The interval is None for a scorer that needs all the rows, or is too slow to call again.
    """

    metric: str
    value: float
    low: float | None
    high: float | None
    rows: int
    # The score in each bootstrap resample. Analyses of the same rows and seed share the draws.
    replicates: list[float] = Field(repr=False)

    @property
    def name(self) -> str:
        return metric_label(self.metric)

    @property
    def sign(self) -> int:
        return sign_of(self.metric)

    def text(self, value: float, digits: int = 3) -> str:
        return number(self.sign * value, digits)

    @property
    def interval_text(self) -> str:
        if self.low is None or self.high is None:
            return "no interval"
        low, high = map(self.text, (self.low, self.high)[:: self.sign])
        return f"95% interval: {low} to {high}"

    def __str__(self) -> str:
        return f"{self.name} {self.text(self.value)} ({self.interval_text})"


class Scope(Result):
    """What exactly was computed."""

    model_config = ConfigDict(extra="allow")  # keeps the fields that only format 1 has

    model: str
    task: Task
    target: str | None  # the name of y, where it had one
    classes: list[list[str]]  # per target; empty for regression
    outputs: list[str]
    scale: str
    exact: bool  # False: the interventional values are estimates
    # Their measured error, as a share of their absolute sum. None before release 0.3.
    sampling_error: float | None = None
    notes: list[str]  # why they are estimates
    output_gap: float  # the most that base value plus SHAP values missed the model's own output by
    metric: str
    rows_available: int
    rows_explained: int
    rows_scored: int
    rows_matched: int = 0  # the rows of conditional PFI; 0 where no feature has partners
    rows_paired: int = 0  # the rows used for `interactions`; 0 where pairs were not looked for
    clusters: int | None = None  # how many the bootstrap resamples; None for independent rows
    alerts_checked: bool = False  # the rows and labels were enough to test for skill and leaks
    background_rows: int
    background_source: Literal["given", "hold-out"]
    stopped: StopReason
    cut_short: list[str] = Field(default_factory=list)  # what the time limit cost, as "no PFI"
    column_digests: dict[str, str]  # checksums that show whether two analyses saw the same rows
    label_digest: str | None = None  # the same for labels, weights and offsets; not in format 1
    constant_features: list[str]  # in the rows sampled
    seconds: dict[str, float]  # per method and step, and the "total"
    settings: dict[str, Any]

    @property
    def cut_text(self) -> str:
        """A sentence on what the time limit cost, or nothing."""
        return f"The time limit left {'; '.join(self.cut_short)}." if self.cut_short else ""

    @property
    def accuracy(self) -> str:
        """Such as "exact values", or "estimated values (error 4.2%)"."""
        if self.exact:
            return "exact values"
        error = "" if self.sampling_error is None else f" (error {self.sampling_error:.1%})"
        return f"estimated values{error}"


class Analysis(Result):
    """Everything found about one model. It holds no row of the data unless `log_shap_values`.

    Each method in `importance` and `group_importance` has its value, a 95% interval (`_low`,
    `_high`), its `_rank` (1 is first) and a rank interval (`_rank_low`, `_rank_high`). They are
    NaN where a method did not run. Rows are sorted by the recommended SHAP setting.
    """

    schema_version: Literal[1, 2] = 2
    package_version: str  # of the release that made the judgements
    recommendation: Recommendation
    agreement: Agreement
    group_agreement: Agreement
    scope: Scope
    score: Score | None = None  # None without labels or a metric, and in format 1
    checks: list[Check]
    alerts: list[Alert] = Field(default_factory=list)  # format 1 did not look for any
    findings: list[str]  # sentences for a reviewer, the alerts first
    groups: dict[str, list[str]]  # every feature is in one group, if only of itself
    # For each used feature that has any: up to five features that conditional PFI matched rows on.
    partners: dict[str, list[str]] = Field(default_factory=dict)
    droppable: list[str] = Field(default_factory=list)  # can be left out together; the safest first
    drop_test: DropTest | None = None  # None before release 0.3
    importance: Annotated[pd.DataFrame, table_with(*_ranked(*METHODS), "group"), AS_JSON]
    # Here the two SHAP settings are sums over members, and `group_shapley` has groups as players.
    # `outside_dependence` (0 to 1) is the strongest association of a member with a feature
    # outside the group, and `outside_feature` is that feature.
    group_importance: Annotated[
        pd.DataFrame,
        table_with(*_ranked(*GROUP_METHODS), "size", "outside_dependence", "outside_feature"),
        AS_JSON,
    ]
    # Mean |SHAP| per class or target, for the 100 leading features. Empty for one output.
    output_importance: Annotated[
        pd.DataFrame, table_with("output", "feature", *PERTURBATIONS), AS_JSON
    ]
    # `overlap` is with PFI's top k, with a 90% band; it is NaN without PFI. `stability` is the
    # share of the setting's own top k that a fresh sample of that size finds.
    overlap: Annotated[
        pd.DataFrame,
        table_with("perturbation", "sample_size", "overlap", "low", "high", "stability"),
        AS_JSON,
    ]
    correlated_pairs: Annotated[pd.DataFrame, table_with("a", "b", "correlation"), AS_JSON]
    # Square, 0 to 1, over at most 60 features of the leading groups, in clustered order with the
    # members of a group side by side.
    association: Annotated[pd.DataFrame, table_with(), AS_JSON]
    # Histograms of the recommended setting's SHAP values, for the 20 leading features or groups
    # and up to 12 outputs: `count` rows lie in the bin around `value`, and `level` is the mean
    # quantile (0 to 1) of their own feature values, NaN for categories.
    swarm: Annotated[pd.DataFrame, _BEESWARM, AS_JSON]
    group_swarm: Annotated[pd.DataFrame, _BEESWARM, AS_JSON]
    # How the model uses each feature: a row per feature, output and level. `effect` is the mean
    # interventional SHAP value, with a 95% interval, and `spread` its standard deviation.
    # `prediction` is the model's mean prediction or probability there, and `residual` the label
    # minus that, each with its standard error. Empty in format 1.
    effects: Annotated[pd.DataFrame, effects_table(), AS_JSON] = Field(
        default_factory=lambda: pd.DataFrame(columns=EFFECT_COLUMNS)
    )
    # The leading features' effects in words. `text` is such as "rises with Income", and `brief` the
    # same without the name. Both are "" where no simple shape stands out from the noise. The output
    # that a feature moves most comes first. Empty in format 1.
    directions: Annotated[pd.DataFrame, table_with(*DIRECTION_COLUMNS), AS_JSON] = Field(
        default_factory=lambda: pd.DataFrame(columns=DIRECTION_COLUMNS)
    )
    # By output: the `mean` and `spread` of the predictions or probabilities, the labels' mean, each
    # with its standard error, and the root of the mean squared residual. Empty in format 1.
    predictions: Annotated[pd.DataFrame, table_with(*PREDICTION_COLUMNS), AS_JSON] = Field(
        default_factory=lambda: pd.DataFrame(columns=PREDICTION_COLUMNS)
    )
    # The pairs of features that interact most, the strongest first. `strength` is the mean of the
    # pair's |interventional SHAP interaction value|, both halves together, on the scale of
    # `importance`, with a 95% interval. Empty for an additive model, or if `rows_paired` is 0.
    interactions: Annotated[pd.DataFrame, table_with(*INTERACTION_COLUMNS), AS_JSON] = Field(
        default_factory=lambda: pd.DataFrame(columns=INTERACTION_COLUMNS)
    )
    # A row per level of each column in the setting `segments`. `score` is by `score.metric`, with a
    # 95% interval. `served` is "worse", "harder" (its labels vary more) or NaN, and `leans_on` is a
    # feature that matters more there than elsewhere. Any figure on under 10 rows is NaN.
    segments: Annotated[pd.DataFrame, table_with(*SEGMENT_COLUMNS), AS_JSON] = Field(
        default_factory=lambda: pd.DataFrame(columns=SEGMENT_COLUMNS)
    )
    # The recommended setting's mean |SHAP| over the explained `rows` of each level, with a 95%
    # interval and its `share` among all features: for the 10 leading features and each level's two.
    segment_importance: Annotated[
        pd.DataFrame, table_with(*SEGMENT_IMPORTANCE_COLUMNS), AS_JSON
    ] = Field(default_factory=lambda: pd.DataFrame(columns=SEGMENT_IMPORTANCE_COLUMNS))
    # Bootstrap replicates (rows) of the interventional importance of the leading features.
    replicates: Annotated[pd.DataFrame, table_with(), AS_JSON]
    # With `log_shap_values`: the columns row (position in X), output, then one per feature.
    shap_values: Annotated[pd.DataFrame, table_with()] | None = Field(None, exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _from_any_format(cls, stored: Any) -> Any:
        return migrate(stored) if isinstance(stored, dict) else stored

    @model_validator(mode="after")
    def _replicates_fit(self) -> Self:
        if (
            len(self.replicates) < 2
            or not self.replicates.columns.isin(self.importance.index).all()
        ):
            raise ValueError("the replicates are missing, or are of other features")
        return self

    @property
    def shares(self) -> pd.Series:
        """Each feature's share of the interventional importance."""
        return shares_of(self.importance[INTERVENTIONAL])

    @property
    def other_findings(self) -> list[str]:
        """The findings that are not alerts."""
        return self.findings[len(self.alerts) :]

    def __str__(self) -> str:
        leading = self.importance[list(METHODS)].head(_FEATURES_IN_SUMMARY)
        table = leading.dropna(axis=1, how="all").rename_axis(None)
        lines = [*_advice_lines(self.recommendation, self.agreement), _scope_line(self.scope)]
        if self.scope.cut_short:
            lines.append(self.scope.cut_text)
        if self.score:
            lines.append(f"Score on {self.score.rows:,} rows: {self.score}.")
        return paragraphs(
            wrapped_lines(f"ALERT: {alert.text}" for alert in self.alerts),
            wrapped_lines(lines),
            table.to_string(float_format="{:.4g}".format),
            wrapped_lines(self.drop_test.summary(self.droppable) if self.drop_test else ()),
            bullets(self.other_findings),
        )

    __repr__ = __str__


def _advice_lines(advice: Recommendation, agreement: Agreement) -> list[str]:
    rows = advice.rows_text
    if not advice.sample_size:
        why = "more than were explained" if advice.rows_needed else "no size gave a stable top set"
        if advice.tied:
            why = f"{listed(advice.tied, 4)} tie at rank {agreement.top_k}"
        rows += f" ({why})"
    lines = [f"Use {advice.perturbation} SHAP on {rows}. Verdict: {advice.verdict}.", advice.reason]
    shares = {
        "interventional": agreement.interventional,
        "path-dependent": agreement.tree_path_dependent,
        "PFI with itself": agreement.permutation,
    }
    if known := [f"{name} {share:.0%}" for name, share in shares.items() if share is not None]:
        lines.append(f"Agreement with PFI over the top {agreement.top_k}: {', '.join(known)}.")
    return lines


def _scope_line(scope: Scope) -> str:
    return (
        f"{scope.model}: {scope.accuracy}, scale: {scope.scale}; "
        f"{scope.rows_explained:,} of {scope.rows_available:,} rows "
        f"({STOP_LABELS[scope.stopped]}); "
        f"{scope.background_rows:,} {scope.background_source} background rows."
    )
