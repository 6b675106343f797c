"""Calling a model within the limits of memory and time, and leaving the process as it was."""
