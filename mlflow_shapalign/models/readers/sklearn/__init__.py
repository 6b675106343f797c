"""Readers of scikit-learn models."""
