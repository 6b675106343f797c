"""One feature's distribution, as far as the stored effects describe it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from mlflow_shapalign.analysis.levels import (
    NUMERIC_KINDS,
    category_label,
    from_numbers,
    to_numbers,
    typed,
)
from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.results.analysis import Analysis

OTHER, MISSING = -2, -1  # the places of these two levels, after the bins or categories


@dataclass(frozen=True)
class StoredLevels:
    named: pd.DataFrame  # the rows of `Analysis.effects` for its bins or categories, of one output
    counts: Floats  # their rows, then those of any other value, then the missing ones

    @classmethod
    def of_features(cls, analysis: Analysis) -> dict[str, Self]:
        effects = analysis.effects
        effects = effects[effects["output"] == effects["output"].iloc[0]]
        total, found = effects.groupby("feature")["rows"].sum().max(), {}
        for feature, levels in effects.groupby("feature", sort=False):
            named = levels[levels["kind"].isin(["bin", "category"])]
            pooled = [levels["rows"][levels["kind"] == kind].sum() for kind in ("other", "missing")]
            counts = np.append(named["rows"], pooled).astype(float)
            # A level of under ten rows was not stored, so its rows are those left over.
            is_other = pooled[0] == 0 and not (levels["kind"] == "bin").any()
            counts[OTHER if is_other else MISSING] += total - counts.sum()
            found[str(feature)] = cls(named, _without_selection_bias(counts))
        return found

    @cached_property
    def is_numeric(self) -> bool:
        return bool((self.named["kind"] == "bin").any())

    @cached_property
    def shares(self) -> Floats:
        return self.counts / self.counts.sum()

    @cached_property
    def medians(self) -> Floats:
        return self.named["median"].to_numpy(float)

    def codes(self, column: pd.Series) -> Indices:
        """Each row's level, as a place in `counts`."""
        if self.is_numeric:
            values, starts = numbers_in(column), self.named["start"].to_numpy(float)
            codes = np.searchsorted(starts[1:], values, "right")
            return np.where(np.isnan(values), MISSING, codes) % len(self.counts)
        own, distinct = pd.factorize(typed(column))
        level = pd.Index(self.named["level"]).get_indexer(list(map(category_label, distinct)))
        return np.append(np.where(level < 0, OTHER, level), MISSING)[own] % len(self.counts)

    def beyond_range(self, column: pd.Series) -> tuple[float, float]:
        """The share of rows beyond the outer bins' medians: in the batch, and as stored.

        No minimum or maximum is stored, so these two values stand for the range.
        """
        if not self.is_numeric:
            return 0.0, 0.0
        values, outer = numbers_in(column), [0, len(self.named) - 1]
        is_wide = (self.named["start"] != self.named["end"]).to_numpy()[outer]
        beyond = (values < self.medians[0]) | (values > self.medians[-1])
        return float(beyond.mean()), float(self.shares[outer] @ is_wide / 2)

    def restored(self, column: pd.Series, *, clip: bool, rng: np.random.Generator) -> pd.Series:
        """The column with the stored share of rows at each level, by the fewest changes.

        Numbers keep their order, so another unit is undone. With `clip`, they stay within range.
        """
        codes = self.codes(column)
        wanted = self._with_stored_shares(codes, rng)
        if not self.is_numeric:
            return self._categories(column, wanted, wanted != codes)
        values = numbers_in(column)
        ranked = np.flatnonzero(~np.isnan(values) & (wanted < len(self.named)))
        ranked = ranked[np.lexsort((wanted[ranked], values[ranked]))]
        wanted[ranked] = np.sort(wanted[ranked])
        own = values.clip(self.medians[0], self.medians[-1]) if clip else values
        typical = np.append(self.medians, [np.nan, np.nan])[wanted]
        dtype = typed(column).dtype if typed(column).dtype.kind in "mM" else column.dtype
        # A column of fractions that has gone to 0 arrives as integers.
        if dtype.kind in "biu" and len(np.unique(self.medians.round())) < len(self.medians):
            dtype = np.dtype(float)
        return from_numbers(np.where(wanted == codes, own, typical), dtype)

    def _with_stored_shares(self, codes: Indices, rng: np.random.Generator) -> Indices:
        """Move random rows from the levels that have too many to those that have too few."""
        levels = np.arange(len(self.counts))
        surplus = np.bincount(codes, minlength=len(levels)) - np.round(self.shares * len(codes))
        lacking = np.maximum(-surplus, 0).astype(int)
        lacking[OTHER] = 0  # no value is stored for it
        order = rng.permutation(len(codes))
        place_in_level = pd.Series(codes[order]).groupby(codes[order]).cumcount().to_numpy()
        leaving, arriving = order[place_in_level < surplus[codes[order]]], levels.repeat(lacking)
        moved, wanted = min(len(leaving), len(arriving)), codes.copy()
        wanted[rng.permutation(leaving)[:moved]] = rng.permutation(arriving)[:moved]
        return wanted

    def _categories(self, column: pd.Series, wanted: Indices, moved: Indices) -> pd.Series:
        is_category = isinstance(column.dtype, pd.CategoricalDtype)
        known = column.cat.categories if is_category else pd.Index(column.dropna().unique())
        value_of = {category_label(value): value for value in known}
        labels = self.named["level"]
        if known.dtype.kind in "iuf" and len(known):
            value_of = dict(zip(labels, pd.to_numeric(labels, "coerce"), strict=True)) | value_of
        values = np.array([*(value_of.get(label, label) for label in labels), None, np.nan], object)
        return pd.Series(np.where(moved, values[wanted], column.to_numpy(object))).infer_objects()


def _without_selection_bias(counts: Floats) -> Floats:
    """Counts just above the cut-off overstate their categories. Move the excess to the others."""
    listed = counts[:OTHER]
    if not (counts[OTHER] and len(listed)):
        return counts
    # About the mean excess of a Poisson count, given that it passed the cut.
    excess = 0.8 * np.sqrt(listed) * np.exp(-((listed - listed.min()) ** 2) / (2 * listed))
    excess *= min(1, counts[OTHER] / (2 * excess.sum()))
    return counts + np.append(-excess, [excess.sum(), 0])


def numbers_in(column: pd.Series) -> Floats:
    """As `cut` read them. Text where the stored analysis had numbers counts as missing."""
    column = typed(column)
    is_numeric = column.dtype.kind in NUMERIC_KINDS
    return to_numbers(column if is_numeric else pd.to_numeric(column.astype(object), "coerce"))
