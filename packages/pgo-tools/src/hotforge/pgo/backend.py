"""The PEP 517 back end that wraps a project's own: `build-backend = "hotforge.pgo.backend"`."""

import importlib
import shutil
import sys
import tempfile
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from hotforge.core import progress, settings
from hotforge.pgo.builders import wheel
from hotforge.pgo.pipeline import project
from hotforge.pgo.settings import SCHEMA, BuildSettings

__all__ = ["build_wheel"]

_PASSED_ON = ("get_requires_for_build_", "prepare_metadata_for_build_", "build_")
_DECIDED_BY_THE_FRONT_END = {"source", "system", "build", "python", "repair", "fresh"}


def __getattr__(name: str) -> Any:
    """Every other hook is the real back end's, and is missing where that lacks it."""
    if not name.startswith(_PASSED_ON):
        raise AttributeError(name)
    with progress.reported():
        real = wheel.backend_of(Path.cwd())
    sys.path[:0] = [str(Path(folder).resolve()) for folder in real.path]
    module, _, inside = real.name.partition(":")
    return reduce(
        getattr, [*filter(None, inside.split(".")), name], importlib.import_module(module)
    )


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, str | list[str]] | None = None,
    metadata_directory: str | None = None,
) -> str:
    with progress.reported(), tempfile.TemporaryDirectory() as scratch:
        names = settings.declarations(BuildSettings).keys() - _DECIDED_BY_THE_FRONT_END
        chosen: dict[str, Any] = {"out": scratch, "tests": False} | settings.resolve(
            SCHEMA, "pgo", dict.fromkeys(names)
        )
        options = [*chosen.pop("option", ())]
        for key, values in (config_settings or {}).items():
            options += [
                f"{key}={each}" for each in ([values] if isinstance(values, str) else values)
            ]
        asked = BuildSettings(**chosen, option=tuple(options), system=wheel.SYSTEM.name)
        result = project.build(asked, for_front_end=True)
        assert result.artifact
        print(result.comparison or "built with a profile; set `eval` to compare", file=sys.stderr)
        if result.artifact.parent != Path(wheel_directory).resolve():
            shutil.copy(result.artifact, wheel_directory)
        return result.artifact.name
