"""Whether two analyses can be compared at all, and whether they hold enough to pass a candidate."""

from mlflow_shapalign.errors import DataError, listed
from mlflow_shapalign.results.analysis import Analysis, Scope
from mlflow_shapalign.results.comparison import Reason
from mlflow_shapalign.results.overview import HoldOut
from mlflow_shapalign.results.text import counted

FEWEST_ROWS = 100


def check_comparable(baseline: Analysis, candidate: Analysis) -> None:
    for analysis in (baseline, candidate):
        if not isinstance(analysis, Analysis):
            raise DataError(
                f"compare takes two analyses, not a {type(analysis).__name__}. "
                "Use analyze for a model, or compare_versions for two URIs."
            )
    old, new = baseline.scope, candidate.scope
    if old.task != new.task:
        difference = f"a {old.task} task and a {new.task} task"
    elif old.target and new.target and old.target.casefold() != new.target.casefold():
        difference = f"the targets {old.target!r} and {new.target!r}"
    elif len(old.outputs) != len(new.outputs):
        difference = f"{len(old.outputs)} and {len(new.outputs)} outputs"
    elif (names := _class_names(old)) and (others := _class_names(new)) and names != others:
        difference = f"the classes {listed(names)} and the classes {listed(others)}"
    elif baseline.importance.index.intersection(candidate.importance.index).empty:
        difference = "no feature name in common"
    else:
        return
    raise DataError(
        f"These analyses cannot be compared: they have {difference}. "
        "Compare models that predict the same thing from features of the same names."
    )


def _class_names(scope: Scope) -> list[str]:
    """Classes that are words. Numbers and truth values may be any library's coding of them."""
    labels = sorted(label.casefold() for target in scope.classes for label in target)
    return [x for x in labels if x not in ("true", "false") and any(map(str.isalpha, x))]


def same_rows(old: Scope, new: Scope) -> bool:
    """The labels, the weights and every column that both models read are equal, row by row."""
    shared = old.column_digests.keys() & new.column_digests.keys()
    return (
        old.rows_available == new.rows_available
        and old.label_digest is not None
        and old.label_digest == new.label_digest
        and all(old.column_digests[name] == new.column_digests[name] for name in shared)
    )


def same_hold_out(old: HoldOut, new: HoldOut) -> bool:
    """Looser than `same_rows`, since runs may prepare some of the same rows' columns otherwise.

    Equal labels alone are not enough: the folds of rows that are sorted by class have those too.
    """
    shared = (old.column_digests.keys() & new.column_digests.keys()) - {*old.constant_features}
    agree = [old.column_digests[name] == new.column_digests[name] for name in shared]
    return old.label_digest == new.label_digest and (any(agree) or not agree)


def obstacles(baseline: Analysis, candidate: Analysis) -> list[Reason]:
    """What keeps the gate from deciding, and what to do about it."""
    if _obstacle(baseline, "") == _obstacle(candidate, ""):
        found = [_obstacle(baseline, "Each model's analysis")]
    else:
        found = [
            _obstacle(baseline, "The baseline's analysis"),
            _obstacle(candidate, "The candidate's analysis"),
        ]
    found.append(_other_scale(baseline.scope, candidate.scope, "baseline"))
    found.append(_other_scale(candidate.scope, baseline.scope, "candidate"))
    return [reason for reason in found if reason]


def _other_scale(scope: Scope, other: Scope, side: str) -> Reason | None:
    """One type of model, once as a black box and once on its margin, as after an upgrade.

    A link alone moves the features' shares, by enough to fire a rule or to hide a real change.
    """
    same_type = other.model == scope.model or other.model.startswith(f"{scope.model} of ")
    on_margin = [one.scale.startswith("raw margin") for one in (scope, other)]
    if scope.exact or not same_type or on_margin != [False, True]:
        return None
    text = (
        f"The {side} was analysed as a black box on its {scope.scale}, as releases before 0.3 did "
        f"for this type of model, and the other on its {other.scale}. Analyse the {side} again "
        "(shapalign analyze), or compare both models afresh (eval_data or --data)."
    )
    return Reason(rule="old_analysis", text=text)


def batch_obstacles(stored: Analysis, rows: int) -> list[Reason]:
    """The same for a batch of this many rows. It needs only the stored effects and score."""
    is_enough = stored.schema_version > 1 and stored.scope.rows_explained >= FEWEST_ROWS
    found = [None if is_enough else _obstacle(stored, "The model's stored analysis")]
    described = stored.effects.groupby(["feature", "output"])["rows"].sum().to_numpy()
    if is_enough and described.max(initial=0) < FEWEST_ROWS / 2:
        text = "The model has too many features and outputs for its stored analysis to describe."
        found.append(Reason(rule="too_few_rows", text=text))
    if rows < FEWEST_ROWS:
        text = (
            f"The batch has {counted(rows, 'row')}, and needs {FEWEST_ROWS}. Join it to the next."
        )
        found.append(Reason(rule="too_few_rows", text=text, figures={"rows": rows}))
    return [reason for reason in found if reason]


def _obstacle(analysis: Analysis, subject: str) -> Reason | None:
    scope, rows = analysis.scope, analysis.scope.rows_explained
    if analysis.schema_version == 1:
        text = (
            f"{subject} is from release 0.1, which stored no score and no effects. Analyse it "
            "again (shapalign analyze), or compare both models afresh (eval_data or --data)."
        )
        return Reason(rule="old_analysis", text=text)
    if scope.stopped == "time_limit":
        text = (
            f"{subject} was cut short by the time limit, after {counted(rows, 'row')}. Analyse it "
            "again with a longer time_limit, or with a max_rows that it can finish. "
            f"{scope.cut_text}"
        ).rstrip()
        return Reason(rule="cut_short", text=text, figures={"rows": rows})
    if rows < FEWEST_ROWS:
        more = "hold-out" if scope.rows_available < FEWEST_ROWS else "max_rows or sample_sizes"
        text = (
            f"{subject} explained {counted(rows, 'row')}, and the gate needs {FEWEST_ROWS}. "
            f"Analyse it again with a larger {more}."
        )
        return Reason(rule="too_few_rows", text=text, figures={"rows": rows})
    return None
