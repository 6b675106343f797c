"""The user's rows, labels and weights. They are converted once and never modified."""

from mlflow_shapalign.data.arrays import LARGEST, Floats, Indices, blocks
from mlflow_shapalign.data.dataset import Dataset
from mlflow_shapalign.data.table import Table

__all__ = ["LARGEST", "Dataset", "Floats", "Indices", "Table", "blocks"]
