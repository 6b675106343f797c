"""A folder per model library, and what their readers share.

A reader is a module with `inputs(fitted)`, the columns that the model takes, and
`read(fitted, context)`, the `Model`. `dispatch.py` lists them, and `losses.py` lists each
library's `training_loss`. They import their library only inside functions, because it may not be
installed.

A new library needs a folder with `reader.py` and `loss.py`, which convert its split rule to that of
`Ensemble` and its objective to a `TrainingLoss`. List it in:

- `_READER_OF` in `dispatch.py`, or the model is a black box;
- `KNOWN_PACKAGES` in `models/wrappers.py`, or its `predict` counts as the user's own;
- `_LIBRARY_OF` in `losses.py`, or its training loss is unknown;
- `NATIVE_FLAVORS` in `tracking/loading/flavors.py`, or a model logged in its own flavor is skipped.

A scikit-learn wrapper is a file in `sklearn/meta/`, built on `parts.py` and listed in `_READER_OF`.

Wrap the parsing in `cache.cached`, and give it all the bytes that the result depends on. Test a
reader against `tests/oracles.py`, and assert that the result is `exact`, since a misread model
falls back to estimates rather than failing.
"""
