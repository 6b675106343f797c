"""Checks of the arguments that several plots take."""

from collections.abc import Sequence

from mlflow_shapalign.errors import SettingsError, listed


def known_output(output: object, outputs: Sequence[str]) -> str:
    if str(output) not in outputs:
        raise SettingsError(
            f"There is no output {output!r} to plot. Give one of {listed(outputs)}."
        )
    return str(output)


def positive(top: int) -> int:
    if top < 1:
        raise SettingsError(f"top cannot be {top!r}. Give 1 or more.")
    return top
