"""Features as the standardised columns of a regression."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from mlflow_shapalign.data import Floats, Indices, Table
from mlflow_shapalign.data.numeric import as_numbers

_MOST_LEVELS = 32  # of a category; the rarer ones are pooled
_ROWS_PER_LEVEL = 10
_MOST_COLUMNS = 2000  # the cost grows with their square


@dataclass(frozen=True)
class Design:
    """A number has a column, and a second for its gaps. A category has one per level but the last.

    A number is there twice. Its `values` keep sums and other linear relations exact, and its normal
    `scores` straighten monotone relations and tame outliers. A gap is 0 in both.
    """

    values: Floats  # (rows, columns)
    scores: Floats
    feature: Indices  # of each column
    numbers: dict[int, Floats]  # for each column of a number, the number itself with its NaN
    unusual: Indices  # how many rows of each column differ from its most common value

    @classmethod
    def of(cls, rows: Table, features: Indices) -> Self:
        """Constant features get no column, and a very wide table keeps its least constant ones."""
        cells, categorical = as_numbers(rows.select([rows.names[f] for f in features]).frame())
        first = cells[0]
        differing = ((cells != first) & ~(np.isnan(cells) & np.isnan(first))).sum(axis=0)
        varied = np.argsort(-differing, kind="stable")[: min(_MOST_COLUMNS, (differing > 0).sum())]
        most_levels = min(len(rows) // _ROWS_PER_LEVEL, _MOST_COLUMNS // (categorical.sum() or 1))
        levels = int(np.clip(most_levels, 2, _MOST_LEVELS))

        columns: list[tuple[int, Floats, Floats, int]] = []
        numbers = {}
        for place in np.sort(varied):
            feature, cell = features[place], cells[:, place]
            known = ~np.isnan(cell)
            if categorical[place]:
                indicators = _indicators(cell, levels)
            else:
                indicators = [] if known.all() else [known]
                if cell[known].max() > cell[known].min():
                    numbers[len(columns)] = cell
                    columns.append((feature, *_number_columns(cell)))
            for on in indicators:
                column = _standardised(on * 1.0)
                columns.append((feature, column, column, min(on.sum(), (~on).sum())))
        owners, values, scores, unusual = zip(*columns, strict=True) if columns else [()] * 4
        return cls(
            np.reshape(values, (-1, len(rows))).T,
            np.reshape(scores, (-1, len(rows))).T,
            np.array(owners, int),
            numbers,
            np.array(unusual, int),
        )


def _number_columns(number: Floats) -> tuple[Floats, Floats, int]:
    known = ~np.isnan(number)
    _, level, counts = np.unique(number[known], return_inverse=True, return_counts=True)
    values, scores = np.zeros((2, len(number)))
    values[known] = _standardised(number[known] / np.abs(number[known]).max())
    scores[known] = _standardised(ndtri((counts.cumsum() - counts / 2) / counts.sum())[level])
    return _standardised(values), _standardised(scores), int(counts.sum() - counts.max())


def _indicators(codes: Floats, most_levels: int) -> list[np.ndarray]:
    """Whether each row has each of the commonest levels. Missing is a level."""
    _, level, counts = np.unique(codes, return_inverse=True, return_counts=True)
    common = np.argsort(-counts, kind="stable")[: min(len(counts), most_levels) - 1]
    return [level == one for one in common]


def _standardised(column: Floats) -> Floats:
    centred = column - column.mean()
    return centred / np.sqrt(centred @ centred / len(centred))
