"""Data files, read into the columns and types that a model knows."""

from mlflow_shapalign.datafile.data_files import DataFiles
from mlflow_shapalign.datafile.formats import Dialect

__all__ = ["DataFiles", "Dialect"]
