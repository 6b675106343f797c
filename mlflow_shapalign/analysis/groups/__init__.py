"""Feature groups, found from how the features depend on each other."""
