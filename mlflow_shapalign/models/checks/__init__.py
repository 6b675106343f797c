"""Checks that call a model, to see that it can be explained as it was read."""
