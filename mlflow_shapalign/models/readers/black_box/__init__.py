"""Readers of models that are known only by their predictions."""
