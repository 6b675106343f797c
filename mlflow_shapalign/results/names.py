"""The fixed names that results use: methods, verdicts and tasks."""

from typing import Final, Literal

PERMUTATION: Final = "permutation"
PATH_DEPENDENT: Final = "tree_path_dependent"
INTERVENTIONAL: Final = "interventional"
GROUP_SHAPLEY: Final = "group_shapley"
OWEN: Final = "owen"
CONDITIONAL: Final = "conditional"

# A perturbation is one of Tree SHAP's two settings. A method is any way to rank features.
Perturbation = Literal["tree_path_dependent", "interventional"]
PERTURBATIONS: Final = (PATH_DEPENDENT, INTERVENTIONAL)
METHODS: Final = (PERMUTATION, *PERTURBATIONS)
FEATURE_METHODS: Final = (*METHODS, OWEN, CONDITIONAL)
GROUP_METHODS: Final = (*METHODS, GROUP_SHAPLEY)
METHOD_LABELS: Final[dict[str, str]] = {
    PERMUTATION: "PFI",
    PATH_DEPENDENT: "Path-dependent",
    INTERVENTIONAL: "Interventional",
    GROUP_SHAPLEY: "Group Shapley",
}

Task = Literal["regression", "binary", "multiclass", "multilabel", "ranking"]
Verdict = Literal[
    "interventional_better",
    "path_dependent_better",
    "no_difference",
    "inconclusive",
    "interventional_only",
]
ALERT_LABELS: Final[dict[str, str]] = {
    "leak": "Possible leak",
    "id_column": "Relies on an ID",
    "training_rows": "Scored on training rows",
    "out_of_range": "Inputs out of range",
    "no_skill": "No skill",
    "label_scale": "Labels on another scale",
}
# For privacy, no stored mean, bin or category rests on fewer rows.
FEWEST_ROWS_DESCRIBED: Final = 10
LevelKind = Literal["bin", "category", "other", "missing"]
Outcome = Literal["unchanged", "changed", "undecided"]
StopReason = Literal["all_rows", "stable", "max_rows", "time_limit"]
STOP_LABELS: Final[dict[str, str]] = {
    "all_rows": "all rows used",
    "stable": "stopped once stable",
    "max_rows": "stopped at the most rows asked for",
    "time_limit": "cut short by the time limit",
}


def metric_label(metric: str) -> str:
    """The metric as people say it: "log loss" for `neg_log_loss`."""
    label = metric.removeprefix("neg_").replace("_", " ")
    return label.replace("roc auc", "ROC AUC").replace("r2", "R2")


def sign_of(metric: str) -> int:
    """-1 for a negated loss, so that the score times this is the quantity in `metric_label`."""
    return -1 if metric.startswith("neg_") else 1
