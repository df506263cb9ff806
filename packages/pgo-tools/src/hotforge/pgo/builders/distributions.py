"""What `--prefix` changes in a build: it is made as a distribution's package is."""

import os
import re
from collections.abc import Sequence

from hotforge.core import UsageError
from hotforge.pgo.recording.command_line import split_flags

_PREFIX_OPTION = re.compile(r"(?:--|-D|-DCMAKE_INSTALL_|)prefix(?::\w+)?=(.*)", re.IGNORECASE)


def levels() -> dict[str, str]:
    """The caller's CFLAGS and CXXFLAGS, if they have an -O flag."""
    given = {name: os.environ.get(name, "") for name in ("CFLAGS", "CXXFLAGS")}
    words = {name: split_flags(text, name) for name, text in given.items()}
    level = [word for each in words.values() for word in each if word.startswith("-O")][:1]
    # With one of them alone, the other language would not be optimised at all.
    lacking = [name for name in words if not any(word.startswith("-O") for word in words[name])]
    return given | {name: f"{level[0]} {given[name]}".strip() for name in lacking} if level else {}


def checked(prefix: str, options: Sequence[str]) -> str:
    if not re.fullmatch(r"(/[\w+][\w.+-]*)+/?", prefix):
        cause = f"--prefix cannot be {prefix!r}"
        raise UsageError(cause, "give an absolute path without spaces, such as /usr")
    if (other := prefix_in(options)) and other.rstrip("/") != prefix.rstrip("/"):
        cause = f"--prefix is {prefix}, and an --option makes it {other}"
        raise UsageError(cause, "leave out that option")
    return prefix.rstrip("/")


def prefix_in(options: Sequence[str]) -> str | None:
    """The prefix that the user's options give to the build system."""
    found = filter(None, map(_PREFIX_OPTION.fullmatch, reversed(options)))
    return next((each[1] for each in found), None)
