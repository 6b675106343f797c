"""Which logged model an analysis belongs to, and how it compares with other versions.

This changes after the analysis is made, so it is shown in the report but is no part of `Analysis`.
"""

from pydantic import Field

from mlflow_shapalign.results.names import Outcome
from mlflow_shapalign.results.stored import Result


class GateOutcome(Result):
    """The latest comparison of a model, or of one of its versions."""

    outcome: Outcome
    candidate: str
    baseline: str
    summary: str
    page: str  # the comparison's page, as a path among the run's artifacts
    link: str  # the same, relative to the report


class Identity(Result):
    run_name: str | None = None
    run_id: str | None = None
    logged_name: str | None = None
    logged_id: str | None = None
    versions: list[str] = Field(default_factory=list)  # "churn version 3"; the newest first
    outcomes: list[GateOutcome] = Field(default_factory=list)
