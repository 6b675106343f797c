"""A feature acts on the output in another way than before."""

from mlflow_shapalign.comparison.evidence import NOTABLE_COST, Evidence
from mlflow_shapalign.comparison.rules.result import NOT_APPLICABLE, RuleResult, leading, likewise

_OPPOSED = 0.025  # of all effects together
_MOSTLY = 0.6  # of the feature's own effect
_SWAP_GAIN = 0.85  # of the squared distance between the curves
_SWAP_CHANGE = 0.05
# Retraining moves every feature's curve, so the other features show how much noise to expect.
# The lower bar is for a change that is costly, or whose candidate also scores worse.
_LARGE_CHANGE, _STANDS_OUT = 0.15, 7.0
_LARGE_IF_HARMFUL, _STANDS_OUT_IF_HARMFUL = 0.09, 4.0
_HIGH_COST = 0.1


def effect_reversed(evidence: Evidence) -> RuleResult:
    changes = evidence.changes.drop(list(evidence.accepted), errors="ignore")
    opposed = changes["opposed"]
    figures = {"opposed": max(opposed, default=0), "opposed_in_all": opposed.sum()}
    if evidence.is_inverted:
        text = "Most effects point the other way, as if the labels were inverted."
        return RuleResult(True, text, figures=figures)
    share = opposed / changes[["old_size", "new_size"]].min(axis=1)
    # Correlated partners can trade a part of a curve, but not its whole direction.
    is_traded = (
        changes.index.isin(evidence.excused) & (share < _MOSTLY) & (not evidence.scores_worse)
    )
    if not (found := leading(opposed[(opposed >= _OPPOSED) & ~is_traded])):
        return RuleResult(
            False,
            "No notable effect points the other way, unless a partner offsets it.",
            figures=figures,
        )
    how = "has reversed: where it raised the output it now lowers it, and the other way round"
    if share[found[0]] < _MOSTLY:
        how = "has partly reversed: at some of its values it now points the other way"
    return RuleResult(True, f"The effect of {found[0]!r} {how}.{likewise(found)}", found, figures)


def codes_swapped(evidence: Evidence) -> RuleResult:
    if evidence.is_inverted:
        return NOT_APPLICABLE
    changes = evidence.changes.drop(list(evidence.accepted), errors="ignore")
    is_large = (changes["cost"] >= NOTABLE_COST / 2) & (changes["change"] >= _SWAP_CHANGE)
    found = leading(changes["change"][is_large & (changes["swap_gain"] >= _SWAP_GAIN)])
    if not found:
        return RuleResult(False, "No two categories or codes have traded a notable effect.")
    first = changes.loc[found[0]]
    text = (
        f"In {found[0]!r}, {first['swapped'][0]!r} and {first['swapped'][1]!r} have traded their "
        f"effects, as if the two codes were swapped.{likewise(found)}"
    )
    return RuleResult(True, text, found, {"explained": first["swap_gain"], "cost": first["cost"]})


def effect_reshaped(evidence: Evidence) -> RuleResult:
    changes = evidence.changes
    change, cost, typical = changes["change"], changes["cost"], evidence.typical_change
    has_partner, excused = map(changes.index.isin, (evidence.with_partners, evidence.excused))
    is_harmful = evidence.scores_worse | (cost >= _HIGH_COST) & ~has_partner
    stands_out = (change >= max(_LARGE_CHANGE, _STANDS_OUT * typical)) | is_harmful & (
        change >= max(_LARGE_IF_HARMFUL, _STANDS_OUT_IF_HARMFUL * typical)
    )
    judged = ~excused & ~changes.index.isin(evidence.waived)
    found = leading(change[judged & stands_out & (cost >= NOTABLE_COST / 2)])
    if not found:
        return RuleResult(False, "No effect changed both notably and far more than the others did.")
    first = changes.loc[found[0]]
    moved = first["distance"] / max(first["old_size"], first["new_size"])
    text = (
        f"The effect of {found[0]!r} has changed far more than the others: its curve moved by "
        f"{moved:.0%} of its size.{likewise(found)}"
    )
    return RuleResult(True, text, found, {"change": first["change"], "typical_change": typical})


def fit_worsened(evidence: Evidence) -> RuleResult:
    """Residuals along a feature show harm that the score of different rows is too noisy for."""
    changes = evidence.changes.drop(list(evidence.waived), errors="ignore")
    costs = changes["residual_cost"][changes["residuals_moved"] & changes["fits_worse"]]
    found = leading(costs[costs > (evidence.score_tolerance or 0)])
    if not found:
        if not evidence.has_residuals:
            return NOT_APPLICABLE
        return RuleResult(False, "The errors follow no feature clearly more than before.")
    text = (
        f"The errors now depend on {found[0]!r}: predictions are too high at some of its values "
        f"and too low at others.{likewise(found)}"
    )
    return RuleResult(True, text, found, {"cost": costs.max()})
