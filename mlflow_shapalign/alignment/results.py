"""What an analysis and a comparison hold. Their JSON form is the stored format."""

from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, model_validator

from mlflow_shapalign.alignment.summary import summarize_analysis, summarize_comparison
from mlflow_shapalign.models.model import Task

SCHEMA_VERSION = 1
FAR_BELOW = 0.15  # an agreement this far under PFI's own means that PFI does not back a ranking
PERTURBATIONS = ("tree_path_dependent", "interventional")
METHODS = ("permutation", *PERTURBATIONS)

Perturbation = Literal["tree_path_dependent", "interventional"]
Stop = Literal["all_rows", "stable", "max_rows", "time_limit"]
Verdict = Literal[
    "interventional_better",
    "path_dependent_better",
    "no_difference",
    "inconclusive",
    "interventional_only",
]


class _StoredTable(BaseModel):
    index_name: str | None
    index: list[str] | None
    columns: dict[str, list[Any]]


def _table_to_json(table: pd.DataFrame) -> _StoredTable:
    return _StoredTable.model_construct(
        index_name=table.index.name,
        index=table.index.tolist() if table.index.name else None,
        columns={name: column.tolist() for name, column in table.items()},
    )


def _table_with(*required: str) -> PlainValidator:
    def read(value: Any) -> pd.DataFrame:
        if not isinstance(value, pd.DataFrame):
            stored = _StoredTable.model_validate(value)
            columns = {
                name: [np.nan if cell is None else cell for cell in cells]
                for name, cells in stored.columns.items()
            }
            index = None if stored.index is None else pd.Index(stored.index, name=stored.index_name)
            value = pd.DataFrame(columns, index=index)
        if missing := [name for name in required if name not in value]:
            raise ValueError(f"the table lacks the columns {missing}")
        return value

    return PlainValidator(read)


def _ranked(*methods: str) -> list[str]:
    parts = ("", "_low", "_high", "_rank", "_rank_low", "_rank_high")
    return [method + part for method in methods for part in parts]


_AS_JSON = PlainSerializer(_table_to_json, when_used="json")
_SWARM = _table_with("output", "name", "value", "count", "level")
_SHIFTS = _table_with("baseline", "candidate", "shift", "low", "high")


class _Result(BaseModel):
    model_config = ConfigDict(frozen=True)


class Recommendation(_Result):
    perturbation: Perturbation
    verdict: Verdict
    sample_size: int | None  # None where the rows were not enough
    reason: str
    doubt: str | None = None  # why PFI could not serve as the benchmark, as a clause
    rows_needed: int | None = None  # an estimate, where `sample_size` is None and more rows help


class Agreement(_Result):
    """Mean overlap with PFI over depths 1 to `top_k`. None where a method did not run."""

    top_k: int
    interventional: float | None
    tree_path_dependent: float | None
    permutation: float | None  # PFI with itself, under resampling
    # Interventional minus path-dependent agreement: the 90% interval behind the verdict.
    difference_low: float | None
    difference_high: float | None
    # PFI's overlap with itself at `top_k`: overlap beyond it is no better evidence.
    ceiling: float | None
    ceiling_low: float | None
    ceiling_high: float | None


class Scope(_Result):
    """What exactly was computed."""

    model: str
    task: Task
    target: str | None  # the name of y, where it had one
    classes: list[list[str]]  # per target; empty for regression
    outputs: list[str]
    scale: str
    exact: bool  # False: the interventional values are estimates
    notes: list[str]  # why the model, or a part of it, was treated as a black box
    output_gap: float  # the most that base value plus SHAP values missed the model's own output by
    shap_reads_model: bool  # shap.TreeExplainer is right on this model and data
    metric: str
    rows_available: int
    rows_explained: int
    rows_scored: int
    background_rows: int
    background_source: Literal["given", "hold-out"]
    stopped: Stop
    column_digests: dict[str, str]  # checksums that show whether two analyses saw the same rows
    constant_features: list[str]  # in the rows sampled
    seconds: dict[str, float]  # per method, "groups" and "total"
    settings: dict[str, Any]


class Analysis(_Result):
    """Everything found about one model. It holds no row of the data unless `log_shap_values`.

    Each method in `importance` and `group_importance` has its value, a 95% interval (`_low`,
    `_high`), its `_rank` (1 is first) and a rank interval (`_rank_low`, `_rank_high`). They are
    NaN where a method did not run. Rows are sorted by the recommended SHAP setting.
    """

    schema_version: Literal[1] = 1
    recommendation: Recommendation
    agreement: Agreement
    group_agreement: Agreement
    scope: Scope
    findings: list[str]
    groups: dict[str, list[str]]  # every feature is in one group, if only of itself
    importance: Annotated[pd.DataFrame, _table_with(*_ranked(*METHODS), "group"), _AS_JSON]
    # Here the two SHAP settings are sums over members, and `group_shapley` has groups as players.
    # `outside_dependence` (0 to 1) is the strongest association of a member with a feature
    # outside the group, and `outside_feature` is that feature.
    group_importance: Annotated[
        pd.DataFrame,
        _table_with(
            *_ranked(*METHODS, "group_shapley"), "size", "outside_dependence", "outside_feature"
        ),
        _AS_JSON,
    ]
    # Mean |SHAP| per class or target, for the 100 leading features. Empty for one output.
    output_importance: Annotated[
        pd.DataFrame, _table_with("output", "feature", *PERTURBATIONS), _AS_JSON
    ]
    # `overlap` is with PFI's top k, with a 90% band; it is NaN without PFI. `stability` is the
    # share of the setting's own top k that a fresh sample of that size finds.
    overlap: Annotated[
        pd.DataFrame,
        _table_with("perturbation", "sample_size", "overlap", "low", "high", "stability"),
        _AS_JSON,
    ]
    correlated_pairs: Annotated[pd.DataFrame, _table_with("a", "b", "correlation"), _AS_JSON]
    # Square, 0 to 1, over at most 60 features of the leading groups, in clustered order with the
    # members of a group side by side.
    association: Annotated[pd.DataFrame, _table_with(), _AS_JSON]
    # Histograms of the recommended setting's SHAP values, for the 20 leading features or groups
    # and up to 12 outputs: `count` rows lie in the bin around `value`, and `level` is the mean
    # quantile (0 to 1) of their own feature values, NaN for categories.
    swarm: Annotated[pd.DataFrame, _SWARM, _AS_JSON]
    group_swarm: Annotated[pd.DataFrame, _SWARM, _AS_JSON]
    # Bootstrap replicates (rows) of the interventional importance of the leading features.
    replicates: Annotated[pd.DataFrame, _table_with(), _AS_JSON]
    # With `log_shap_values`: the columns row (position in X), output, then one per feature.
    shap_values: Annotated[pd.DataFrame, _table_with()] | None = Field(None, exclude=True)

    @model_validator(mode="after")
    def _replicates_fit(self) -> Self:
        if (
            len(self.replicates) < 2
            or not self.replicates.columns.isin(self.importance.index).all()
        ):
            raise ValueError("the replicates are missing, or are of other features")
        return self

    def __str__(self) -> str:
        return summarize_analysis(self)

    __repr__ = __str__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Analysis) and self.model_dump_json() == other.model_dump_json()


class Comparison(_Result):
    """How a candidate's reliance on features differs from a baseline's.

    The tables are indexed by feature. `baseline` and `candidate` are shares of interventional
    importance, `shift` is their difference, and `low` and `high` bound it.
    """

    changed: bool
    movers: Annotated[pd.DataFrame, _SHIFTS, _AS_JSON]  # beyond noise; the top mover first
    # Credit that only moved inside a correlated group (the extra column `group`): no alarm.
    moved_within_groups: Annotated[pd.DataFrame, _SHIFTS, _AS_JSON]
    shifts: Annotated[pd.DataFrame, _SHIFTS, _AS_JSON]  # every feature
    added: list[str]
    removed: list[str]
    top_k: int
    top_k_overlap: float
    ndcg: float
    rank_correlation: float | None  # None where one ranking is all ties
    baseline_perturbation: Perturbation
    candidate_perturbation: Perturbation
    recommendation_changed: bool
    same_rows: bool
    basis: Literal["stored", "recomputed"] = "stored"
    baseline_name: str = "baseline"
    candidate_name: str = "candidate"

    def __str__(self) -> str:
        return summarize_comparison(self)

    __repr__ = __str__
