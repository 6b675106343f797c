"""Readers of XGBoost models."""
