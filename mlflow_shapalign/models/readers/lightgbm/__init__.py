"""Readers of LightGBM models."""
