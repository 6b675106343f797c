"""Runnable studies, built on the public names of mlflow_shapalign only."""
