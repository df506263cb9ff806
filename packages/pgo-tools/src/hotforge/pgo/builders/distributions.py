"""What `--prefix` changes in a build: it is made as a distribution's package is."""

import os
import re
import shlex
from collections.abc import Sequence

from hotforge.core import UsageError
from hotforge.pgo.toolchains import wrappers

_PREFIX_OPTION = re.compile(r"(?:--|-D|-DCMAKE_INSTALL_|)prefix(?::\w+)?=(.*)", re.IGNORECASE)


def levels() -> dict[str, str]:
    """The -O flags of the caller's CFLAGS and CXXFLAGS. The compiler's wrapper adds the rest."""
    found = {}
    for variable in ("CFLAGS", "CXXFLAGS"):
        words = wrappers.split_flags(os.environ.get(variable, ""), variable)
        if own := [word for word in words if word.startswith("-O")]:
            found[variable] = shlex.join(own)
    # With one of them alone, the other language would not be optimised at all.
    return dict.fromkeys(("CFLAGS", "CXXFLAGS"), *found.values()) if len(found) == 1 else found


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
