"""`analyze` on the first paper's bagged AutoGluon ensemble, against stock tools."""

import os
from collections.abc import Iterator
from tempfile import TemporaryDirectory
from typing import Any

import mlflow_shapalign as shapalign
from projects.benchmarks.contenders import REPEATS, with_shap
from projects.benchmarks.timing import timed
from projects.hr_attrition.employees import Employees


def against_stock_on_autogluon() -> Iterator[dict[str, Any]]:
    """PFI on the 294 test rows, and both SHAP settings on all 1,470."""
    data = Employees.read(os.environ.get("SHAPALIGN_DATA_DIR", ""), seed=0)
    train = data.X.loc[data.train]
    with TemporaryDirectory() as folder:
        predictor = data.fit(folder, folds=8, seed=0)

        def stock() -> None:
            test = data.X.join(data.left).loc[data.test]
            predictor.feature_importance(test, num_shuffle_sets=REPEATS, silent=True)
            trainer, rows = predictor._trainer, predictor.transform_features(data.X)
            ensemble = trainer.load_model(predictor.model_best)
            for name in ensemble._get_model_weights():
                bag = trainer.load_model(name)
                for child in map(bag.load_child, bag.models):
                    encoded = child.preprocess(rows)
                    for background in (None, encoded.loc[data.train[:100]]):
                        with_shap(child.model, encoded, background)

        ours = timed(
            lambda: shapalign.analyze(
                predictor, data.X, data.test_labels, background=train, n_jobs=1
            )
        ).seconds
        theirs = timed(stock, 1).seconds
    yield {"what": "analyze on AutoGluon", "ours": ours, "stock": theirs, "ratio": theirs / ours}
