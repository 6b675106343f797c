"""The one validated, frozen settings object behind every interface."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from textwrap import fill
from typing import Annotated, Any, Self, TypedDict, TypeVar

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PositiveInt,
    ValidationError,
    field_serializer,
    field_validator,
)

from mlflow_shapalign.errors import SettingsError, listed, suggestion

ENVIRONMENT_PREFIX = "MLFLOW_SHAPALIGN_"
GATE_SETTINGS = ("score_tolerance", "accept")  # they judge analyses, and change none
_MAX_ROWS = 10_000


class SettingsKeywords(TypedDict, total=False):
    """The settings as keyword arguments, for editors and type checkers. See `Settings`."""

    top_k: int | None
    sample_sizes: Sequence[int] | None
    max_rows: int | None
    background_size: int
    n_repeats: int
    metric: str | Callable[..., float] | None
    groups: Mapping[str, Sequence[str]] | str | os.PathLike[str] | None
    fixed: Sequence[str]
    offset: str | None
    cluster: str | None
    segments: Sequence[str]
    output_columns: str | Sequence[str] | Mapping[Any, str]
    time_limit: float | None
    n_jobs: int | None
    random_state: int
    log_shap_values: bool
    compare_to: str | None
    score_tolerance: float | None
    accept: Sequence[str]


class Settings(BaseModel):
    """How an analysis is run. Values may also be given as text, as a shell gives them.

    Examples
    --------
    >>> Settings.of(top_k=10, sample_sizes="100,50").sample_sizes
    (50, 100)
    """

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    top_k: PositiveInt | None = Field(
        None, description="Features in the top set. Default: 20, at most half the features."
    )
    sample_sizes: Annotated[tuple[PositiveInt, ...], Field(min_length=1, max_length=100)] | None = (
        Field(None, description="Sizes on the curve, all explained. Default: 50, 100, 500, ...")
    )
    max_rows: PositiveInt | None = Field(_MAX_ROWS, description="Most hold-out rows to use.")
    background_size: PositiveInt = Field(1_000, description="Most background rows to use.")
    n_repeats: int = Field(10, ge=1, le=1_000, description="Shuffles per feature.")
    metric: str | Callable[..., float] | None = Field(
        None, description="A scikit-learn scorer name. Default: the model's training loss."
    )
    groups: dict[str, Annotated[tuple[str, ...], Field(min_length=1)]] | None = Field(
        None, description="Feature groups, as a YAML or JSON file. The rest are automatic."
    )
    fixed: tuple[str, ...] = Field((), description="Features that keep each row's own value.")
    offset: str | None = Field(
        None, description="The column of X that was added to the margin in training."
    )
    cluster: str | None = Field(
        None, description="The column of X that says which rows go together. Default: detected."
    )
    segments: tuple[str, ...] = Field(
        (),
        max_length=8,
        description="Columns of X whose levels get their own score and importances.",
    )
    output_columns: tuple[str, ...] = Field(
        (),
        description="The output columns of a pyfunc or function to explain, each as COLUMN or "
        "CLASS=COLUMN. Default: told from their names.",
    )
    time_limit: float | None = Field(60.0, gt=0, description="Seconds that an analysis may take.")
    n_jobs: int | None = Field(None, description="Threads or workers. Default: all.")
    random_state: int = Field(0, ge=0, description="Seed of every sample and shuffle.")
    log_shap_values: bool = Field(False, description="Keep and log each row's SHAP values.")
    compare_to: str | None = Field(
        None, description="Alias that a new version is compared with. Default: the version before."
    )
    score_tolerance: float | None = Field(
        None,
        ge=0,
        allow_inf_nan=False,
        description="Share by which a candidate's loss may rise. Default: 0.2, if beyond noise.",
    )
    accept: tuple[str, ...] = Field(
        (), description="Features that were meant to change, or rules of the gate that may fire."
    )

    @property
    def row_limit(self) -> int | None:
        """`max_rows`, whose default gives way to larger `sample_sizes`."""
        if self.sample_sizes and "max_rows" not in self.model_fields_set:
            return max(_MAX_ROWS, self.sample_sizes[-1])
        return self.max_rows

    @property
    def of_the_gate(self) -> dict[str, Any]:
        """The keyword arguments of `compare`."""
        return {name: getattr(self, name) for name in GATE_SETTINGS}

    @property
    def side_columns(self) -> list[str]:
        """The columns of X that settings name, and that need not be inputs of the model."""
        named = (self.offset, self.cluster, *self.segments)
        return list(dict.fromkeys(name for name in named if name is not None))

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Validate keyword settings, raising `SettingsError`."""
        for name in values:
            if name not in cls.model_fields:
                raise SettingsError(
                    f"There is no setting {name!r}.{suggestion(name, cls.model_fields)} "
                    f"The settings are {', '.join(cls.model_fields)}."
                )
        try:
            return cls(**values)
        except ValidationError as error:
            first = error.errors()[0]
            rule = first["msg"].removeprefix("Value error, ").rstrip(".")
            raise SettingsError(
                f"The setting {first['loc'][0]} cannot be {first['input']!r:.200}. {rule}."
            ) from None

    @classmethod
    def from_environment(cls, **overrides: Any) -> Self:
        """Read `MLFLOW_SHAPALIGN_TOP_K` and its like. Keywords win."""
        found = {
            name: value
            for name in cls.model_fields
            if (value := os.environ.get(ENVIRONMENT_PREFIX + name.upper()))
        }
        return cls.of(**(found | overrides))

    @field_validator("max_rows", "time_limit", mode="before")
    @classmethod
    def _none_lifts_the_limit(cls, value: Any) -> Any:
        return None if str(value).casefold() in ("none", "inf") else value

    @field_validator("sample_sizes", "fixed", "segments", "output_columns", "accept", mode="before")
    @classmethod
    def _split_at_commas(cls, value: Any) -> Any:
        return [part.strip() for part in value.split(",")] if isinstance(value, str) else value

    @field_validator("output_columns", mode="before")
    @classmethod
    def _as_entries(cls, output: Any) -> Any:
        if isinstance(output, Mapping):
            return [f"{label}={column}" for label, column in output.items()]
        return [output] if isinstance(output, int) else output

    @field_validator("sample_sizes")
    @classmethod
    def _ascending(cls, sizes: tuple[int, ...] | None) -> tuple[int, ...] | None:
        return sizes and tuple(sorted(set(sizes)))

    @field_validator("segments")
    @classmethod
    def _each_once(cls, columns: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(columns))

    @field_validator("n_jobs")
    @classmethod
    def _some_jobs(cls, n_jobs: int | None) -> int | None:
        if n_jobs == 0:
            raise ValueError("Give a positive number, or -1 for all cores")
        return n_jobs

    @field_validator("metric")
    @classmethod
    def _known_scorer(cls, metric: Any) -> Any:
        if not isinstance(metric, str):
            return metric
        from sklearn.metrics import get_scorer_names

        names = get_scorer_names()
        for spelling in (metric, f"neg_{metric}", f"neg_mean_{metric}"):
            if spelling in names:
                return spelling
        raise ValueError(f"Give a scikit-learn scorer or its name.{suggestion(metric, names)}")

    @field_validator("groups", mode="before")
    @classmethod
    def _read_groups_file(cls, groups: Any) -> Any:
        if not isinstance(groups, str | os.PathLike):
            return groups
        try:
            content = Path(groups).read_bytes()
            if Path(groups).suffix.casefold() == ".json":
                return json.loads(content)
            # BaseLoader keeps every name as text; others read a column called "no" as False.
            return yaml.load(content, yaml.BaseLoader)
        except (OSError, ValueError, yaml.YAMLError) as error:
            raise ValueError(f"Give a dict, or a readable YAML or JSON file ({error})") from None

    @field_validator("groups")
    @classmethod
    def _disjoint(cls, groups: dict[str, tuple[str, ...]] | None) -> Any:
        uses = Counter(column for members in (groups or {}).values() for column in members)
        if repeated := [column for column, count in uses.items() if count > 1]:
            raise ValueError(f"Groups overlap in {listed(repeated)}: list each column once")
        return groups

    @field_serializer("metric", when_used="json")
    def _name_the_scorer(self, metric: Any) -> str | None:
        return metric and metric_name(metric)


Function = TypeVar("Function", bound=Callable[..., Any])


def describe_setting(name: str) -> str:
    field = Settings.model_fields[name]
    is_number = isinstance(field.default, int | float) and not isinstance(field.default, bool)
    return f"{field.description}{f' Default: {field.default:g}.' if is_number else ''}"


def documents_settings(function: Function) -> Function:
    """Replace the line `{settings}` in a docstring with an entry for each setting."""

    def entries(line: re.Match[str]) -> str:
        indent, deeper = line[1], line[1] + "    "
        return "\n".join(
            f"{indent}{name}\n"
            + fill(describe_setting(name), 96, initial_indent=deeper, subsequent_indent=deeper)
            for name in Settings.model_fields
        )

    function.__doc__ = re.sub(r"(?m)^( *)\{settings\}$", entries, function.__doc__ or "")
    return function


def metric_name(metric: str | Callable[..., float]) -> str:
    """What a scorer is called in results. Not its `repr`, which shows the arguments bound to it."""
    if isinstance(metric, str):
        return metric
    if isinstance(metric, partial):
        return metric_name(metric.func)
    if score_function := getattr(metric, "_score_func", None):
        return f"make_scorer({metric_name(score_function)})"
    return getattr(metric, "__name__", type(metric).__name__)
