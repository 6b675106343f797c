"""Working out what the columns mean that a function or a pyfunc returns.

`returned` flattens the result. `class_columns`, `score_column` and `target_columns` are then tried
in this order, and the first that fits gives a `Reading`.
"""
