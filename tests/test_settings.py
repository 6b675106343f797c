import pytest

from mlflow_shapalign import Settings, ShapAlignError, analyze
from mlflow_shapalign.settings import SettingsKeywords


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"topk": 5}, "Did you mean 'top_k'"),
        ({"top_k": 0}, "top_k cannot be 0"),
        ({"metric": "roc_auk"}, "Did you mean 'roc_auc'"),
        ({"n_jobs": 0}, "-1 for all cores"),
        ({"groups": "nowhere.yaml"}, "readable YAML or JSON file"),
        ({"groups": {"empty": []}}, "at least 1 item"),
        ({"time_limit": float("nan")}, "greater than 0"),
    ],
)
def test_a_bad_setting_names_the_cause(settings, message):
    with pytest.raises(ShapAlignError, match=message):
        Settings.of(**settings)


def test_the_environment_gives_the_same_settings_as_python(monkeypatch):
    given = {
        "TOP_K": "5",
        "SAMPLE_SIZES": "200, 50",
        "TIME_LIMIT": "none",
        "METRIC": "log_loss",
        "N_REPEATS": "2",
    }
    for name, value in given.items():
        monkeypatch.setenv(f"MLFLOW_SHAPALIGN_{name}", value)
    expected = Settings.of(
        top_k=5, sample_sizes=[50, 200], time_limit=None, metric="neg_log_loss", n_repeats=3
    )
    assert Settings.from_environment(n_repeats=3) == expected


def test_editors_and_help_show_every_setting():
    assert list(SettingsKeywords.__annotations__) == list(Settings.model_fields)
    assert set(Settings.model_fields) <= {line.strip() for line in analyze.__doc__.splitlines()}
