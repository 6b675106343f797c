"""`MLFLOW_SHAPALIGN=1`: switch the hook on in a script that never names the plugin.

MLflow has no entry point for that, but it builds each run context provider while it is being
imported. An exception here would break `import mlflow`, and a heavy import would slow it.
"""

import logging
import os
import sys


class Activation:
    """A run context provider that adds no tags. It exists so that MLflow constructs it."""

    def __init__(self) -> None:
        if os.environ.get("MLFLOW_SHAPALIGN", "").casefold() in ("1", "true", "yes", "on"):
            sys.meta_path = [_ImportHook(), *sys.meta_path]

    def in_context(self) -> bool:
        return False

    def tags(self) -> dict[str, str]:
        return {}


class _ImportHook:
    """Import hook that switches autologging on once `MlflowClient` exists."""

    def find_spec(self, *_: object) -> None:
        if "MlflowClient" not in vars(sys.modules.get("mlflow", sys)):
            return
        # Remove this hook by making a new list, since Python is looping over the old one.
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
        try:
            from mlflow_shapalign.tracking.autolog.hook import switch_on

            switch_on()
        except Exception as error:
            logging.getLogger("mlflow.shapalign").warning("The hook stays off: %s", error)
