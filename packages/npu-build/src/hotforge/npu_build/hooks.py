"""Progress and errors for builds that pip or setuptools starts."""

from collections.abc import Iterator
from contextlib import contextmanager

from hotforge.core import HotforgeError, progress


@contextmanager
def reported() -> Iterator[None]:
    try:
        with progress.displayed():
            yield
    except HotforgeError as error:
        raise SystemExit(f"error: {error}") from None
