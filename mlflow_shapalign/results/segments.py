"""The columns of `Analysis.segments` and `Analysis.segment_importance`."""

SEGMENT_COLUMNS = [
    *("column", "level", "rows", "score", "low", "high", "top_feature"),
    *("served", "leans_on"),
]
SEGMENT_IMPORTANCE_COLUMNS = [
    *("column", "level", "feature", "rows"),
    *("importance", "low", "high", "share"),
]
