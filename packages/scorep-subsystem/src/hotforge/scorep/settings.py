"""What to record. A run's child processes read it from a file."""

from __future__ import annotations

import marshal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

_FILE = "settings"


class Settings:
    """Not a dataclass, since importing that module would double a warm start."""

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    filter_file = ""
    """The text of a Score-P filter file, for the built-in recorder."""
    auto_filter = False
    c_calls = False
    bindings_names = False
    names_follow_import = False
    """Whether `import scorep` turns `bindings_names` on."""
    instrument = True
    """Whether calls are recorded from the start, and not only user regions."""
    dummy = False
    """Whether Python is left out altogether."""
    follow_children = True
    instrumenter_file = ""
    program_folder = ""
    """What the instrumenter file has first on `sys.path`."""
    extension = ("", "")
    """The main process's Python build and its instrumenter, for a child without the same cache."""

    def save(self, folder: str) -> None:
        with open(f"{folder}/{_FILE}", "wb") as stream:
            marshal.dump(vars(self), stream, 4)

    @classmethod
    def load(cls, folder: str) -> Settings:
        settings = cls()
        with open(f"{folder}/{_FILE}", "rb") as stream:
            vars(settings).update(marshal.load(stream))
        return settings
