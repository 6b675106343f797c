"""Readers of CatBoost models."""
