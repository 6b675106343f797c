"""The method: overlap, recommendation, groups and comparison."""
