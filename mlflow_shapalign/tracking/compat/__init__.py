"""MLflow's private names, retry settings and connections."""
