"""The rules for a batch. Those that say most about the cause come first."""

from collections.abc import Callable

import pandas as pd

from mlflow_shapalign.comparison.batch.evidence import RELIED_ON, BatchEvidence
from mlflow_shapalign.comparison.batch.input_shifts import DEFECTS
from mlflow_shapalign.comparison.rules.output import from_to, quantity
from mlflow_shapalign.comparison.rules.result import NOT_APPLICABLE, RuleResult, leading, likewise
from mlflow_shapalign.comparison.rules.score import judge_score
from mlflow_shapalign.comparison.score_change import ScoreChange
from mlflow_shapalign.errors import listed

# The least shares of the rows that count, however large the batch.
_LEAST = {"missing": 0.02, "unseen": 0.02, "out_of_range": 0.3, "shifted": 0.1}
_BY_CLUSTERS = 0.02  # the chance of a drift, if each cluster counted as one row
_TIES_LOST = 0.3  # fall in association
_MISFIT = 0.05  # of the stored mean squared residual
_OUTPUT_SHIFT, _OUTPUT_ERRORS = 0.2, 4.0  # standard deviations of the predictions; standard errors
_UNCHECKED = 0.05  # share of the importance


def input_constant(evidence: BatchEvidence) -> RuleResult:
    if not (found := _constant(evidence)):
        return RuleResult(False, "No feature that matters has become constant.")
    text = (
        f"{found[0]!r} has a single value in the whole batch, but varied before. Unless the batch "
        "was selected by it, the column is dead."
    )
    return RuleResult(True, text + likewise(found), found)


def input_missing(evidence: BatchEvidence) -> RuleResult:
    said = "{name} is missing in {share} more of the rows than before."
    return _defect(evidence, "missing", said, "No feature that matters has many more gaps.")


def input_unseen(evidence: BatchEvidence) -> RuleResult:
    said = (
        "{name} has categories that were rare or absent before, in {share} more of the rows. "
        "Check whether they were renamed."
    )
    return _defect(evidence, "unseen", said, "No feature that matters has many new categories.")


def input_out_of_range(evidence: BatchEvidence) -> RuleResult:
    said = (
        "{name} lies outside its usual range in {share} more of the rows than before. Check its "
        "units. If they are right, this is drift, as from a season or a trend."
    )
    passed = "The features that matter are mostly within their usual range."
    return _defect(evidence, "out_of_range", said, passed)


def input_drifted(evidence: BatchEvidence) -> RuleResult:
    table, shifted = evidence.features, _exceeding(evidence, "shifted")
    broken = {
        *_constant(evidence),
        *(f for defect in DEFECTS for f in _exceeding(evidence, defect)),
    }
    if not (shifted := tuple(name for name in shifted if name not in broken)):
        others = "other " * bool(broken)
        return RuleResult(False, f"No {others}feature that matters has drifted beyond noise.")
    chance = table["shifted_chance_by_cluster"]
    if not (found := tuple(name for name in shifted if chance[name] < _BY_CLUSTERS)):
        text = f"The values of {listed(shifted)} differ, but so few clusters of rows can by chance."
        return RuleResult(False, text)
    text = (
        f"{found[0]!r} has drifted: {table['direction'][found[0]]}. Its values are of the usual "
        "kind, so this may be a real change, such as a season, rather than a fault."
    )
    return RuleResult(True, text + likewise(found), found, {"share": table["shifted"][found[0]]})


def input_mismatched(evidence: BatchEvidence) -> RuleResult:
    table = evidence.candidates
    # A shift changes associations too, and has its own rules.
    steady = ~evidence.beyond_noise(table, "shifted_chance")
    lost = table["ties_lost"][steady & (table["importance"] >= RELIED_ON)]
    if not (found := leading(lost[lost >= _TIES_LOST])):
        return RuleResult(
            False, "The features that matter still go with their correlated partners."
        )
    text = (
        f"{found[0]!r} has its usual values, but no longer goes with the features that it did. "
        "Check for a swapped column or a wrong join."
    )
    return RuleResult(True, text + likewise(found), found, {"fall": lost.max()})


def score_fell(evidence: BatchEvidence) -> RuleResult:
    if not evidence.has_labels:
        return NOT_APPLICABLE
    if change := ScoreChange.of(evidence.stored.score, evidence.score):
        return judge_score(change, evidence.score_tolerance, "Check a larger batch.")
    if not (stored := evidence.stored.score):
        return RuleResult(None, "The stored analysis has no score. Analyse the model with labels.")
    return RuleResult(
        None,
        f"The batch could not be scored by {stored.name}, as the stored analysis was. It needs ten "
        "labelled rows, and a scorer of your own must be given again as `metric`.",
    )


def fit_worsened(evidence: BatchEvidence) -> RuleResult:
    table = evidence.candidates
    if table["misfit"].isna().all():
        return NOT_APPLICABLE
    misfit = table["misfit"][evidence.beyond_noise(table, "misfit_chance")]
    if not (found := leading(misfit[misfit >= _MISFIT])):
        return RuleResult(False, "The errors depend on no feature more than before.")
    text = (
        f"The errors now depend on {found[0]!r}: predictions are too high at some of its values "
        "and too low at others."
    )
    return RuleResult(True, text + likewise(found), found, {"cost": misfit.max()})


def output_shifted(evidence: BatchEvidence) -> RuleResult:
    batch, spread = evidence.batch, evidence.stored.predictions.set_index("output")["spread"]
    shift = batch.moves[~batch.moves.index.isin(evidence.accepted)].sum().abs()
    moved = (shift > _OUTPUT_SHIFT * spread) & (shift > _OUTPUT_ERRORS * batch.outputs["error"])
    output = str((shift / spread)[moved].idxmax()) if moved.any() else batch.main_output
    means, name = batch.outputs.loc[output], quantity(evidence.stored.scope, output)
    text = f"The mean {name} {from_to(means['baseline'], means['batch'])}."
    figures = {"baseline": means["baseline"], "candidate": means["batch"]}
    return RuleResult(bool(moved.any()), text, figures=figures)


def blind_spots(evidence: BatchEvidence) -> RuleResult:
    """What the stored analysis does not describe."""
    table, stored = evidence.features, evidence.stored
    unchecked = 1 - table["importance"].sum()
    if unchecked > _UNCHECKED and stored.importance["interventional"].any():
        return RuleResult(
            None,
            f"The stored analysis describes only the leading features, so {unchecked:.0%} of the "
            "importance was not checked.",
        )
    found = []
    if fixed := stored.scope.settings["fixed"]:
        found.append(f"the fixed features {listed(fixed)}")
    if len(pooled := table.index[table["importance"] * table["pooled"] >= RELIED_ON]):
        found.append(f"changes among the rare categories of {listed(pooled)}")
    return RuleResult(False, f"Not checked: {'; '.join(found)}.") if found else NOT_APPLICABLE


def _constant(evidence: BatchEvidence) -> tuple[str, ...]:
    table = evidence.that_matter
    return tuple(table.index[table["constant"] & evidence.beyond_noise(table, "constant_chance")])


def _exceeding(evidence: BatchEvidence, share: str) -> tuple[str, ...]:
    table = evidence.that_matter if share in DEFECTS else evidence.costly
    is_large: pd.Series = table[share] >= _LEAST[share]
    return tuple(table.index[is_large & evidence.beyond_noise(table, f"{share}_chance")])


def _defect(evidence: BatchEvidence, defect: str, said: str, passed: str) -> RuleResult:
    constant = _constant(evidence) if defect == "out_of_range" else ()
    if not (found := tuple(name for name in _exceeding(evidence, defect) if name not in constant)):
        return RuleResult(False, "" if constant else passed)
    share = evidence.features[defect][found[0]]
    text = said.format(name=repr(found[0]), share=f"{share:.0%}")
    return RuleResult(True, text + likewise(found), found, {"share": share})


INPUT_RULES = (input_constant, input_missing, input_unseen, input_out_of_range, input_drifted)
RULES: tuple[Callable[[BatchEvidence], RuleResult], ...] = (
    *INPUT_RULES,
    input_mismatched,
    score_fell,
    fit_worsened,
    output_shifted,
    blind_spots,
)
