"""An analysis as MLflow tags, metrics and artifacts."""
