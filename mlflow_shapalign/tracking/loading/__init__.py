"""Loading logged models and datasets."""
