"""Loading logged models."""
