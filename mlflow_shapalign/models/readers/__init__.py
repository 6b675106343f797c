"""A folder per model library, and what their readers share.

A reader is a module with `inputs(fitted)`, the columns that the model takes, and
`read(fitted, context)`, the `Model`. `dispatch.py` lists them, and `losses.py` lists each
library's `training_loss`. They import their library only inside functions, because it may not be
installed.
"""
