"""Conditional PFI: shuffles among rows that are alike in a feature's correlated partners."""
