"""A logged model's own code, such as its `code_paths`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType


@dataclass
class ModelCode:
    """The folders and modules that come with a model. They can be imported only while it is used.

    MLflow leaves them in place. A second version of the model would then run the first one's
    code, and a training job would import from a temporary folder.
    """

    folder: Path
    _search_path: list[str] = field(default_factory=list)
    _modules: dict[str, ModuleType] = field(default_factory=dict)

    @contextmanager
    def importable(self) -> Iterator[None]:
        already_imported = set(sys.modules)
        sys.path[:0] = self._search_path
        sys.modules.update({n: m for n, m in self._modules.items() if n not in already_imported})
        try:
            yield
        finally:
            # In this order, as a namespace package finds its folders through its parent's path.
            own = [name for name in set(sys.modules) - already_imported if self._is_own(name)]
            self._modules |= {name: sys.modules.pop(name) for name in own}
            self._search_path = [entry for entry in sys.path if self._holds(entry)]
            sys.path[:] = [entry for entry in sys.path if entry not in self._search_path]

    def _is_own(self, name: str) -> bool:
        spec = getattr(sys.modules.get(name), "__spec__", None)
        places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
        return any(self._holds(place) for place in places if place)

    def _holds(self, path: str) -> bool:
        return Path(path).is_relative_to(self.folder)
