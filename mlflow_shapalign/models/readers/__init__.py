"""One module per kind of model. Each has `inputs(source)` and `read(source, rows)`."""
