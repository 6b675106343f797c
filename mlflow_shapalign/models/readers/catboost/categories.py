"""CatBoost's splits on categories: one-hot values, and target statistics of one feature or several.

A statistic is looked up by a hash of its features' values. The formulas are those of the Python
code that `save_model(format="python")` writes.
"""

import json
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import from_json

from mlflow_shapalign.data import Floats, Indices, Table
from mlflow_shapalign.models.combined import Lookup
from mlflow_shapalign.models.ensemble import float32_threshold
from mlflow_shapalign.models.inputs.encoding import Encoder

_MULTIPLIER = 0x4906BA494954CB65
_EMPTY_KEY = 2**64 - 1


class Columns:
    """The columns that the trees read, added as the splits ask for them.

    They start with the numeric features and the hashes of the categorical ones. The others are
    0/1 outcomes of a comparison, and statistics.
    """

    def __init__(self, dump: dict[str, Any]) -> None:
        info, self._tables = dump["features_info"], dump.get("ctr_data", {})
        self._floats, categorical = (
            info.get(f"{k}_features", []) for k in ("float", "categorical")
        )
        self.source = [feature["flat_feature_index"] for feature in self._floats + categorical]
        self.encode = _Encode(self.source[: len(self._floats)], self.source[len(self._floats) :])
        self._known: dict[Any, int] = {}
        # Split indices run over the numeric borders, the one-hot values and the statistics.
        before = sum(len(feature["borders"] or ()) for feature in self._floats)
        before += sum(len(feature.get("values", ())) for feature in categorical)
        borders = (statistic for statistic in info.get("ctrs", []) for _ in statistic["borders"])
        self._statistic_of = dict(enumerate(borders, before))

    def of_split(self, split: dict[str, Any]) -> int:
        """The column that the split compares with its border, or with 0.5 if it has none."""
        if split["split_type"] == "FloatFeature":
            return int(split["float_feature_index"])
        if split["split_type"] == "OneHotFeature":
            return self._outcome(split)
        statistic = self._statistic_of[split["split_index"]]
        if id(statistic) not in self._known:
            self._add_statistic(statistic)
        return self._known[id(statistic)]

    @property
    def missing_left(self) -> Any:
        """Where each column sends NaN."""
        left = np.ones(len(self.source), bool)
        left[: len(self._floats)] = [f["nan_value_treatment"] != "AsTrue" for f in self._floats]
        return left

    @property
    def combinations(self) -> tuple[Lookup, ...]:
        """The statistics of several features."""
        lookups = self.encode.lookups
        return tuple(one for one in lookups if len({self.source[i] for i in one.inputs}) > 1)

    def _outcome(self, test: dict[str, Any]) -> int:
        if "border" in test:
            read = test["float_feature_index"]
            above = float32_threshold(np.array([test["border"]], "f4"))[0]
            missing = self._floats[read]["nan_value_treatment"] == "AsTrue"
            key = (read, above, np.inf, missing)
        else:
            key = (
                len(self._floats) + test["cat_feature_index"],
                test["value"] - 1,
                test["value"],
                0,
            )
        if key not in self._known:
            self._known[key] = len(self.source)
            self.encode.outcomes[len(self.source)] = key
            self.source.append(self.source[key[0]])
        return self._known[key]

    def _add_statistic(self, statistic: dict[str, Any]) -> None:
        categories = [
            len(self._floats) + part["cat_feature_index"]
            for part in statistic["elements"]
            if part["combination_element"] == "cat_feature_value"
        ]
        inputs = categories + list(map(self._outcome, statistic["elements"][len(categories) :]))
        # Each input turns the hash h into M (h + M input).
        powers = [pow(_MULTIPLIER, len(inputs) + 1 - i, 2**64) for i in range(len(inputs))]
        self._known[id(statistic)] = column = len(self.source)
        table = _values(statistic, self._tables[statistic["identifier"]])
        self.encode.lookups.append(
            Lookup(column, np.array(inputs), np.array(categories), np.array(powers, "u8"), *table)
        )
        self.source.append(self.source[inputs[0]])


def _values(statistic: dict[str, Any], table: dict[str, Any]) -> tuple[Any, Floats, float]:
    """The keys in ascending order, their values, and the value of any other key."""
    cells, stride = table["hash_map"], int(table["hash_stride"])
    keys = np.array(list(map(int, cells[::stride])), "u8")
    order = np.argsort(keys)[: np.count_nonzero(keys != _EMPTY_KEY)]
    counts = np.array([cells[i::stride] for i in range(1, stride)], "f8")[:, order]
    kind, border = statistic["ctr_type"], statistic["target_border_idx"]
    if kind in ("Counter", "FeatureFreq"):
        part, total = counts[0], np.full(len(order), int(table["counter_denominator"]))
    elif kind.endswith("TargetMeanValue"):
        part, total = counts
    else:
        part = counts[border] if kind == "Buckets" else counts[border + 1 :].sum(axis=0)
        total = counts.sum(axis=0)
    part, total = (np.append(count, 0).astype("f4") for count in (part, total))
    names = ("prior_numerator", "prior_denomerator", "shift", "scale")
    numerator, denominator, shift, scale = (np.float32(statistic[name]) for name in names)
    values = (((part + numerator) / (total + denominator) + shift) * scale).astype("f8")
    return keys[order], values[:-1], values[-1]


@dataclass(frozen=True, eq=False)
class _Encode:
    numeric: list[int]  # positions of features
    categorical: list[int]
    # For each such column: it is 1 if low < another column <= high, and has a set value for NaN.
    outcomes: dict[int, tuple[int, float, float, int]] = field(default_factory=dict)
    lookups: list[Lookup] = field(default_factory=list)
    _hashes: dict[str, int] = field(default_factory=dict)

    def __call__(self, rows: Table) -> Floats:
        count = len(self.numeric) + len(self.categorical)
        columns = np.empty((count + len(self.outcomes) + len(self.lookups), len(rows)))
        if self.numeric:
            columns[: len(self.numeric)] = Encoder()(_select(rows, self.numeric)).T
        categories = _select(rows, self.categorical).frame().items()
        columns[len(self.numeric) : count] = [self._hashed(column) for _, column in categories]
        for column, (read, low, high, missing) in self.outcomes.items():
            cells = columns[read]
            columns[column] = np.where(np.isnan(cells), missing, (low < cells) & (cells <= high))
        for lookup in self.lookups:
            columns[lookup.column] = lookup(columns)
        return columns.T

    def _hashed(self, column: pd.Series) -> Indices:
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        texts = list(map(_text, distinct))
        if new := [v for v, text in zip(distinct, texts, strict=True) if text not in self._hashes]:
            self._hashes.update(_catboost_hashes(new))
        return np.array([self._hashes[text] for text in texts])[codes]


def _text(category: Any) -> str:
    """As CatBoost spells it."""
    if isinstance(category, bytes):
        return category.decode()
    return str(int(category) if isinstance(category, bool | np.bool_) else category)


def _select(rows: Table, positions: list[int]) -> Table:
    return rows.select([rows.names[position] for position in positions])


def export(model: Any, pool: Any = None) -> dict[str, Any]:
    with TemporaryDirectory() as folder:  # CatBoost exports to files only
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json", pool=pool)
        return from_json(path.read_bytes())


def _catboost_hashes(values: list[Any]) -> dict[str, int]:
    """CatBoost shows the hash of a category only in the export of a model with a pool."""
    import catboost

    pool = catboost.Pool([[value] for value in values], cat_features=[0], thread_count=1)
    found = export(_one_hot_stump(), pool)["features_info"]["cat_features_hash"]
    return {entry["value"]: (entry["hash"] + 2**31) % 2**32 - 2**31 for entry in found}


@cache
def _one_hot_stump() -> Any:
    import catboost

    feature = {"feature_index": 0, "flat_feature_index": 0, "values": [0]}
    split = {"split_type": "OneHotFeature", "cat_feature_index": 0, "value": 0, "split_index": 0}
    tree = {"leaf_values": [0, 1], "leaf_weights": [1, 1], "splits": [split]}
    info = {"categorical_features": [feature]}
    with TemporaryDirectory() as folder:
        path = Path(folder, "stump.json")
        path.write_text(
            json.dumps({"features_info": info, "oblivious_trees": [tree], "model_info": {}})
        )
        return catboost.CatBoost().load_model(str(path), format="json")
