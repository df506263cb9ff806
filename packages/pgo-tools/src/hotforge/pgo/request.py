"""What the user asked for."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from hotforge.core import UsageError
from hotforge.pgo.comparison import DEFAULT_TIMEOUT

PathArgument = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of `hotforge.pgo.build`, but for its engine."""

    source: PathArgument = "."
    train: str | Sequence[str] = ()
    eval: str | None = None
    check: str | None = None
    requires: str | Sequence[str] = ()
    out: PathArgument = "dist"
    profile: PathArgument | None = None
    system: str | None = None
    build: str | None = None
    option: str | Sequence[str] = ()
    python: PathArgument | Sequence[PathArgument] = ()
    compiler: str | None = None
    lto: bool = False
    cflags: str = ""
    bolt: bool = False
    tune: bool = False
    repair: bool = False
    no_isolation: bool = False
    metric: str = "wall"
    higher_is_better: bool = False
    budget: float | None = None
    timeout: float = DEFAULT_TIMEOUT
    fresh: bool = False


def many(value: PathArgument | Sequence[PathArgument] | None) -> tuple[str, ...]:
    if isinstance(value, str | os.PathLike):
        return (os.fspath(value),)
    return tuple(os.fspath(each) for each in value or ())


def requirements(text: str) -> list[str]:
    """One requirement or local path, or several parted by commas or spaces."""
    if ("/" in text or text.endswith(".whl")) and os.path.exists(text):
        return [os.path.abspath(text)]
    for words in ([text], re.split(r"[\s,]+(?=[A-Za-z])(?![^\[]*\])", text.strip())):
        try:
            return [str(Requirement(word)) for word in words]
        except InvalidRequirement:
            continue
    raise UsageError(
        f"--requires cannot be {text!r}",
        "give a requirement such as numpy>=2, or the path of a wheel or a project",
    )


def output_folder(name: PathArgument) -> Path:
    out = Path(name).expanduser().resolve()
    nearest = next(each for each in (out, *out.parents) if os.path.exists(each))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise UsageError(f"{nearest} is not a folder that you can write to", "choose another --out")
    return out
