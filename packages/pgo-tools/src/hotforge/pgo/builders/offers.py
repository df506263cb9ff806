"""The benchmarks and tests that a project's build files offer as training.

Build files are programs, so what is read from them here is a guess. `init` tries each one.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Kind = Literal["benchmarks", "tests"]

BENCHMARK = re.compile(r"bench|(?<![a-z])(perf(ormance)?(?![a-z])|speed_?test)", re.IGNORECASE)
TEST = re.compile(r"test", re.IGNORECASE)

_SWITCH = r"(?i)([\w-]*[_-])?(build|enable|with)?"
_SWITCHES = {
    "benchmarks": re.compile(_SWITCH + r"bench(es|marks?|marking)?"),
    "tests": re.compile(_SWITCH + r"(unit)?test(s|ing)?"),
}
_NEGATED = re.compile(r"(^|[_-])(no|without|disable|skip)[_-]", re.IGNORECASE)
_NO_PLAIN_SWITCH = re.compile(
    r"install|system|external|download|valgrind|fuzz|coverage|slow|long|network|cuda", re.IGNORECASE
)


@dataclass(frozen=True)
class Offer:
    """How to get a project's benchmarks or tests built, and the commands that may run them."""

    option: tuple[str, ...] = ()
    also_build: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()


def switches_to_flip(defaults: Mapping[str, bool], kind: Kind) -> dict[str, bool]:
    """Of a project's switches, those that keep its benchmarks or tests out, with the new value."""
    wanted = {
        name: not _NEGATED.search(name)
        for name in defaults
        if _SWITCHES[kind].fullmatch(name) and not _NO_PLAIN_SWITCH.search(name)
    }
    return {name: value for name, value in wanted.items() if defaults[name] != value}


def build_files(folder: Path, names: Sequence[str], *wanted: str) -> Iterator[tuple[str, str]]:
    """The folder and the text, without its comments, of each file that has one of these names."""
    for name in names:
        if os.path.basename(name) in wanted and (folder / name).is_file():
            text = (folder / name).read_text(encoding="utf-8-sig", errors="replace")
            yield os.path.dirname(name), re.sub(r"(?m)(^|\s)(#|dnl ).*", "", text)
