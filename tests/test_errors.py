from mlflow_shapalign.errors import CellError


def test_values_are_blanked_and_places_kept():
    error = CellError(
        """Data row 1,204 of column 'x 2' holds "O'Neil", 'a b', -52000.5 and 'cut o"""
    )
    assert error.without_values(str(error)) == (
        "Data row 1,204 of column 'x 2' holds [value], [value], [value] and [value]"
    )
