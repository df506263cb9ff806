"""Makes `import scorep` give `hotforge.scorep.compat`, even where the bindings are installed."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec

from hotforge.scorep import running

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType


class _Importer:
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != "scorep":
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = "hotforge.scorep.compat"
        if measurement := running.measurement:
            compat = measurement.native.unrecorded(importlib.import_module, name)
            if measurement.settings.names_follow_import:
                measurement.settings.bindings_names = True
        else:
            compat = importlib.import_module(name)
        sys.modules["scorep"] = compat
        sys.modules["scorep.user"] = compat.user
        sys.modules["scorep.instrumenter"] = compat.instrumenter


def install() -> None:
    sys.meta_path.insert(0, _Importer())
