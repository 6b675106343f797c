"""Permutation feature importance (PFI)."""
