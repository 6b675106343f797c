"""Adding to each row's values the entry that its key has in a table."""

from mlflow_shapalign.kernels.compiling import Array, inlined
from mlflow_shapalign.kernels.simd import TILE_COLUMNS, TILE_ROWS, load_columns, load_wide, store


@inlined
def add_by_key(
    values: Array,
    cell_start: Array,
    terms: int,
    first_row: int,
    table: Array,
    width: int,
    keys: Array,
) -> None:
    """`values.flat[cell_start[term] + first_row + row] += table.flat[keys[row] * width + term]`.

    Rows are taken eight at a time and terms four at a time. So after the last term,
    `cell_start` must go on with a cell that nothing reads.
    """
    for term in range(0, terms, TILE_COLUMNS):
        starts = cell_start[term], cell_start[term + 1], cell_start[term + 2], cell_start[term + 3]
        for row in range(0, len(keys), TILE_ROWS):
            columns = load_columns(table, keys, row, width, term)
            for offset in range(TILE_COLUMNS):
                at = (0, starts[offset] + first_row + row)
                store(values, at, load_wide(values, at, TILE_ROWS) + columns[offset])
