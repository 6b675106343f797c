"""Match the names in a file to those that a model knows."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from mlflow_shapalign.errors import DataError, listed, suggestion
from mlflow_shapalign.models.inputs.columns import Column


def folded(text: str) -> str:
    """The text with letter case, repeated spaces and the Unicode form of accents normalised."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def names_in(cells: Iterable[str], wanted: Collection[Column]) -> int:
    """How many of the wanted columns a row names."""
    spelt = _spellings(list(cells), wanted)
    return sum(folded(column.name) in spelt for column in wanted)


def header_position(rows: Sequence[Sequence[str]], wanted: Collection[Column]) -> int:
    """The header is the first row with the most wanted names. Above it are titles."""
    # A title may also name the target, so a tie goes to the row with several filled cells.
    fit = [(names_in(row, wanted), sum(bool(cell.strip()) for cell in row) > 1) for row in rows]
    return fit.index(max(fit)) if rows else 0


def locate(wanted: Sequence[Column], header: Sequence[str]) -> dict[int, Column]:
    """The wanted columns by their position. An exact spelling wins over a similar one."""
    spelt = _spellings(header, wanted)
    found: dict[int, Column] = {}
    for column in wanted:
        distances = {at: _distance(column, header[at]) for at in spelt.get(folded(column.name), ())}
        matches = [at for at in distances if distances[at] == min(distances.values())]
        if len(matches) > 1:
            raise DataError(f"Several columns could be {column.name!r}. Remove all but one.")
        for at in matches:
            if at in found:
                raise DataError(
                    f"The column {header[at]!r} could be {found[at].name!r} or {column.name!r}. "
                    "Give each a column under its exact name."
                )
            found[at] = replace(column, name=_as_trained(column, header[at]))
    if missing := [one.name for one in wanted if one.required and folded(one.name) not in spelt]:
        spare = [name for at, name in enumerate(header) if at not in found]
        # If the file has no header, these cells are the user's values, so they go in `detail`.
        cells = listed((name[:60] for name in header), most=12)
        raise DataError(
            f"There is no column {listed(missing)}.",
            detail=f"{suggestion(missing[0], spare)} The header has {cells}.".lstrip(),
        )
    return found


def _spellings(header: Sequence[str], wanted: Collection[Column]) -> dict[str, set[int]]:
    """The positions in the header under each name that a model might know them by."""
    positions = defaultdict(set)
    for respell in {str, *(column.respell for column in wanted)}:
        for at, name in enumerate(header):
            for form in (name, folded(name)):
                positions[folded(respell(form))].add(at)
    return positions


def _distance(column: Column, written: str) -> int:
    """0 for the column's exact name, and more for each looser way to match it."""
    bare = written.strip()
    forms = [written, column.respell(written), bare, column.respell(bare)]
    return forms.index(column.name) if column.name in forms else len(forms)


def _as_trained(column: Column, written: str) -> str:
    """The name in the training data: "net income", which LightGBM stores as "net_income"."""
    if len(written) != len(column.name):
        written = written.strip()
    if len(written) != len(column.name):
        return column.name
    return "".join(
        theirs if column.respell(theirs) == own else own
        for own, theirs in zip(column.name, written, strict=True)
    )
