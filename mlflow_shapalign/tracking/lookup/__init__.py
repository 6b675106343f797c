"""Finding logged models, and the run folders that hold their results."""
