"""Shapley values: exact for trees, estimated for any other model."""
