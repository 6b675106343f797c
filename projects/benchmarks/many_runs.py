"""`overview` of an experiment with 500 runs, through a local MLflow server."""

from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
from lightgbm import LGBMClassifier

import mlflow_shapalign as shapalign
from projects import public_data
from projects.benchmarks.timing import timed
from tests.tracking.fixtures import serving

_RUNS, _DISTINCT = 500, 4


def overview_of_many() -> Iterator[dict[str, Any]]:
    X, y = public_data.load("wa_churn")
    with TemporaryDirectory() as folder, chdir(folder):
        mlflow.set_tracking_uri(store := f"sqlite:///{folder}/mlflow.db")
        client, proxied = mlflow.MlflowClient(), Path(folder, "mlartifacts")
        experiment = client.create_experiment("many", "mlflow-artifacts:/")
        analyses = [
            shapalign.analyze(
                LGBMClassifier(num_leaves=4 + seed, verbose=-1).fit(X[:2000], y[:2000]),
                X[2000:],
                y[2000:],
            ).model_dump_json()
            for seed in range(_DISTINCT)
        ]
        # Written directly, as drawing 500 reports would take ten minutes.
        for number in range(_RUNS):
            run_id = client.create_run(experiment).info.run_id
            file = proxied / run_id / "artifacts" / "shapalign" / "analysis.json"
            file.parent.mkdir(parents=True)
            file.write_text(analyses[number % _DISTINCT], encoding="utf-8")
            stored = f"runs:/{run_id}/shapalign/analysis.json"
            tags = {"shapalign_status": "complete", "shapalign_analysis": stored}
            client.create_logged_model(experiment, "model", run_id, tags)
        with serving(Path(folder), store, artifacts=str(proxied)) as url:
            mlflow.set_tracking_uri(url)
            found = timed(lambda: shapalign.overview(experiment="many"))
            page = timed(lambda: shapalign.render(found.result))
    yield {"runs": len(found.result.table), "overview": found.seconds, "render": page.seconds}
