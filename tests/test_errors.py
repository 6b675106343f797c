import pickle

from mlflow_shapalign.errors import DataError, describe, storable


def test_the_detail_is_shown_but_not_stored_also_after_a_trip_to_a_worker():
    error = pickle.loads(pickle.dumps(DataError("Mend column 'a'.", detail="It holds 'Ann'.")))
    assert str(error) == describe(error) == "Mend column 'a'. It holds 'Ann'."
    assert storable(error) == "Mend column 'a'."


def test_only_the_type_of_a_foreign_error_is_stored():
    error = KeyError("Ann at http://me:secret@host/")
    assert storable(error) == "KeyError"
    assert describe(error) == "KeyError: 'Ann at http://host/'"
