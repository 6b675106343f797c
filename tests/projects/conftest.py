import io

import mlflow
import pandas as pd
import pytest
from click.testing import CliRunner


class Outcome:
    """What a study printed and logged."""

    def __init__(self, client, output):
        experiment = client.get_experiment_by_name("test").experiment_id
        runs = client.search_runs([experiment])
        self.client, self.output = client, output
        (self.run,) = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
        self.children = {run.info.run_name: run for run in runs if run is not self.run}
        self.metrics = self.run.data.metrics

    def table(self, name):
        text = mlflow.artifacts.load_text(f"{self.run.info.artifact_uri}/tables/{name}.csv")
        assert f"tables/{name}.csv" in self.output
        return pd.read_csv(io.StringIO(text))

    @property
    def figures(self):
        return {file.path for file in self.client.list_artifacts(self.run.info.run_id, "figures")}


@pytest.fixture
def run_study(store):
    def run(main, *arguments):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return Outcome(store, result.output)

    return run
