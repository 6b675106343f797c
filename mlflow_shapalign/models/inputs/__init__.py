"""Matching the user's columns, cells and labels to what a model was trained on."""
