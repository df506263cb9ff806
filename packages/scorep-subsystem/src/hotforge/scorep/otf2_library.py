"""The otf2 package, which has no type annotations, and what its users here share."""

import contextlib
import importlib
import os
from collections.abc import Iterator
from typing import Any

otf2: Any = importlib.import_module("otf2")
low_level: Any = importlib.import_module("_otf2")
library: Any = low_level.Config.conf.lib


@contextlib.contextmanager
def plain_path(folder: str | os.PathLike[str]) -> Iterator[str]:
    """Yield another path of the folder, since the package takes only paths in UTF-8."""
    descriptor = os.open(folder, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}"
    finally:
        os.close(descriptor)
