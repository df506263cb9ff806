"""What a training run read, so that it is repeated when any of that changes."""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import source_from_cache
from pathlib import Path

from hotforge.core import cache, files
from hotforge.core.identity import file_identity
from hotforge.pgo import variables
from hotforge.pgo.plan import Plan

_HASHED_UP_TO = 32 << 20
_OUTPUT = re.compile(r"__pycache__|\.pytest_cache|.*\.(whl|hfprofile|report\.(md|html))")


@dataclass(frozen=True)
class Inputs:
    read: Sequence[str]
    listed: Sequence[str]

    def state(self, plan: Plan) -> str:
        """A digest of those files and folders, and of the variables that they mention."""
        scripts = [Path(name) for name in self.read if variables.is_script(name)]
        mentioned = variables.named_in(scripts) | variables.words(os.fsencode(" ".join(plan.train)))
        return cache.key(
            [_content(Path(name)) for name in self.read],
            [_names(Path(name), plan.out) for name in self.listed],
            variables.relevant(mentioned),
        )


def collect(plan: Plan, events: Sequence[tuple[str, str]]) -> Inputs:
    """From what Python saw opened, and from the paths that the commands name."""
    read, wrote, listed = (
        {subject for event, subject in events if event == kind}
        for kind in ("read", "wrote", "listed")
    )
    for path in (plan.cwd / word for command in plan.train for word in _words(command)):
        if os.path.isfile(path):
            read.add(os.path.normpath(path))
    # Python writes a .pyc under another name first, and reads it in place of its source later.
    sources = {_source_of(name) for name in read - wrote}
    return Inputs(
        sorted(name for name in sources if "/.pytest_cache/" not in name), sorted(listed - wrote)
    )


def _words(command: str) -> list[str]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:
        words = command.split()
    pairs = zip(["", *words], words, strict=False)
    return [word.rpartition("=")[2] for before, word in pairs if not before.endswith(">")]


def _source_of(name: str) -> str:
    if name.endswith(".pyc"):
        with suppress(ValueError):
            return source_from_cache(re.sub(r"-pytest-[\d.]+pyc$", ".pyc", name))
    return name


def _content(path: Path) -> object:
    try:
        if not path.is_file():
            return None
        small = path.stat().st_size <= _HASHED_UP_TO
        return files.file_digest(path) if small else file_identity(path)
    except OSError:
        return None


def _names(folder: Path, out: Path) -> list[str] | None:
    try:
        paths = [path for path in folder.iterdir() if not out.is_relative_to(path)]
    except OSError:
        return None
    return sorted(path.name for path in paths if not _OUTPUT.fullmatch(path.name))
