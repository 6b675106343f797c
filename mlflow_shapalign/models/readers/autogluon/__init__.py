"""Readers of AutoGluon models."""
