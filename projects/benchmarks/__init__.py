"""mlflow_shapalign and its open peers, timed side by side."""
