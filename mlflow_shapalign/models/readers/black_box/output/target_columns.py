"""Reading an output of quantities: which column predicts which column of y."""

import numpy as np
import pandas as pd

from mlflow_shapalign.errors import UnsupportedModelError
from mlflow_shapalign.models.checks.target_order import fits_far_better
from mlflow_shapalign.models.readers.black_box.output import names
from mlflow_shapalign.models.readers.black_box.output.reading import OutputSample, Reading, cells


def read_target_columns(sample: OutputSample, numbers: list[str]) -> Reading:
    frame, y = sample.frame, sample.y
    if not numbers:
        raise UnsupportedModelError(
            "The model returns neither numbers nor the classes in y."
            if sample.classes and frame.iloc[:, 0].map(str).nunique() < len(frame) / 2
            else "The model returns neither numbers nor classes.",
            detail=f"It returns {frame.iloc[0].tolist()!r:.80}.",
        )
    scale = "decision score" if sample.method == "decision_function" else "prediction"
    fields: dict[str, object] = {"scale": scale}
    if y is None or len(numbers) == 1:
        columns = numbers
    elif y.shape[1] == 1:
        columns = [_one_prediction(sample, numbers, y.iloc[:, 0])]
    else:
        named = _by_name(sample, numbers, list(y.columns))
        columns = named or numbers
        if len(columns) != y.shape[1]:
            raise names.ambiguous("their names are not y's columns", numbers, classes=False)
        fields["targets_by_name"] = bool(named or sample.chosen)
    if y is not None and y.shape[1] > 1 and sample.method == "predict_proba":
        fields["scale"] = "probability"
        return Reading(tuple(columns), [(0, 1)] * len(columns), fields=fields)
    if len(columns) > 1 and not any(column.isdigit() for column in columns):
        fields["outputs"] = tuple(columns)
    return Reading(tuple(columns), fields=fields)


def _one_prediction(sample: OutputSample, numbers: list[str], y: pd.Series) -> str:
    """The column that is named as the prediction, unless another fits the labels far better."""
    frame = sample.frame
    varied = [name for name in numbers if frame[name].nunique() > 1]
    telling = {*names.PREDICTION_WORDS, *(names.words(y.name) if isinstance(y.name, str) else ())}
    words = {name: set(names.words(name)) for name in varied}
    plainly = [name for name, own in words.items() if own <= telling]
    partly = [
        name
        for name, own in words.items()
        if own & telling and not any(w in names.QUALIFIERS or w.isdigit() for w in own - telling)
    ]
    found = varied if len(varied) == 1 else plainly or partly
    if not found or not all(frame[name].equals(frame[found[0]]) for name in found):
        raise names.ambiguous("several of them could be the prediction", numbers, classes=False)
    labels = pd.to_numeric(y, errors="coerce").to_numpy("f8", na_value=np.nan)
    for other in frame[varied].select_dtypes("floating"):  # not the prediction once more, rounded
        if fits_far_better(cells(frame, [other])[:, 0], cells(frame, found)[:, 0], labels):
            doubt = f"{found[0]!r} is named as the prediction, but {other!r} fits y far better"
            raise names.ambiguous(doubt, numbers, classes=False)
    return found[0]


def _by_name(sample: OutputSample, numbers: list[str], targets: list[object]) -> list[str] | None:
    """The column of each target, if every target has exactly one."""
    stated = {names.text(target): column for column, target in sample.chosen.items() if target}
    if stated:
        if not all(names.text(target) in stated for target in targets):
            raise names.ambiguous("output_columns lacks one of y's columns", numbers, classes=False)
        return [stated[names.text(target)] for target in targets]
    if not all(isinstance(target, str) for target in targets):
        return None
    found = {tuple(f[target] for target in targets) for f in names.families(numbers, targets)}
    if len(found) > 1:  # such as "price" and "demand" beside "price_std" and "demand_std"
        qualifiers = names.QUALIFIERS - set(names.words(targets[0]))
        found = {one for one in found if not qualifiers & set(names.words(one[0]))}
    if len(found) == 1:
        return list(found.pop())
    positions = [names.named_in(column, targets) for column in numbers]
    if all(positions.count(position) == 1 for position in range(len(targets))):
        return [numbers[positions.index(position)] for position in range(len(targets))]
    return None
