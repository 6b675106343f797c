"""OneVsRestClassifier: a binary model per class or label."""

from dataclasses import replace
from typing import Any

from mlflow_shapalign.models.composition import followed_by
from mlflow_shapalign.models.inputs.columns import Inputs
from mlflow_shapalign.models.links import shares
from mlflow_shapalign.models.model import Model
from mlflow_shapalign.models.readers.context import InputsOf, ReaderContext
from mlflow_shapalign.models.readers.members import NotTrees
from mlflow_shapalign.models.readers.sklearn.meta import parts
from mlflow_shapalign.models.readers.sklearn.meta.per_target import joined


def inputs(fitted: Any, inputs_of: InputsOf) -> Inputs:
    return parts.shared_inputs(fitted, fitted.estimators_[:1], inputs_of)


@parts.through_parts
def read(fitted: Any, context: ReaderContext, like: Model) -> Model:
    if not all(hasattr(one, "classes_") for one in fitted.estimators_):
        raise NotTrees("one of its models is a constant, or no classifier")
    context = replace(context, y=None, output_columns=())
    binary = [context.read(one) for one in fitted.estimators_]
    model = joined(binary, replace(like, own_output=None))
    if like.has_probabilities:
        model = followed_by(model, binary[0].respond)
        if like.task == "multiclass":
            model = followed_by(model, shares)
    return replace(parts.as_whole(model, like), kind=f"{like.kind} of {binary[0].kind}")
