"""Reading any supported model into one form, `Model`. Start at `read.read_model`.

Words used throughout:

- `fitted`: the user's own model object.
- *feature*: a column of the user's table. *Source*: the feature that a derived column comes from.
- *target*: a column of y. `labels`: the classes of one target. `classes`: the labels per target.
- *output*: a column of what is explained, such as the log-odds of one class.
"""
