"""Data files, read into the columns and types that a model knows."""

from mlflow_shapalign.datafile.files import Dialect
from mlflow_shapalign.datafile.reading import DataFiles, Rows, read_eval_data

__all__ = ["DataFiles", "Dialect", "Rows", "read_eval_data"]
