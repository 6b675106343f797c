"""The score and the importances at each level of the columns that `segments` names."""
