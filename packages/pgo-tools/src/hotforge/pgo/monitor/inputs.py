"""Everything that some work read, so that its result is reused only while all of that stands."""

import itertools
import os
import re
import stat
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import cache
from hotforge.core.identity import file_identity
from hotforge.pgo.monitor.launcher import Usage

_NOT_FILES = ("/proc/", "/sys/", "/dev/")
_OF_THE_TERMINAL = re.compile(
    r"_|SHLVL|(OLD)?PWD|WINDOWID|TMUX(_PANE)?|STY|(I?TERM|XDG)_SESSION_ID|GPG_TTY"
    r"|COLUMNS|LINES|SSH_(CLIENT|CONNECTION|TTY)|HOTFORGE_PGO_\w+"
)

State = list[int] | str | None
"""A file's identity, "folder", "special", or None where there is nothing."""


def environment() -> dict[str, str]:
    """The variables that builds and workloads get.

    Nothing tells which of them a command uses, so all are inputs. Those that differ from one
    terminal to the next are withheld, so that they cannot matter.
    """
    return {name: os.environ[name] for name in os.environ if not _OF_THE_TERMINAL.fullmatch(name)}


@dataclass(frozen=True)
class Inputs:
    """The state of all that some work read, outside hotforge's own folders, when it ended."""

    files: Mapping[str, State]
    folders: Mapping[str, str | None]
    """Those that it listed, with a digest of the names in them."""
    environment: Mapping[str, str]
    """Each variable's digest, since they may hold secrets."""
    written: Sequence[str]
    unlisted: Sequence[str]
    """Paths that do not count in a folder's listing, because hotforge makes them."""
    changed_meanwhile: Sequence[str]
    """Files that something else changed while the work ran."""
    is_traced: bool
    used_network: bool

    def first_change(self) -> str | None:
        """Why the same work might read something else now, or None if it would read the same."""
        if not self.is_traced or self.used_network:
            return "it used the network" if self.is_traced else "it could not be traced"
        variables = self.environment.items() ^ _digests_of_variables().items()
        changed = itertools.chain(
            self.changed_meanwhile,
            (f"${name}" for name, _ in sorted(variables)),
            (path for path, state in self.files.items() if _state(path) != state),
            (path for path, was in self.folders.items() if _listing(path, self.unlisted) != was),
        )
        return next((f"{each} has changed" for each in changed), None)

    def changed_files(self) -> set[str]:
        """The files that something changed after the work began. A new hard link is no change."""
        changed = set(self.changed_meanwhile)
        for path, before in self.files.items():
            if isinstance(before, list):
                now = _state(path)
                if not isinstance(now, list) or now[:-1] != before[:-1]:
                    changed.add(path)
        return changed


def collect(usage: Usage, own_folders: Iterable[Path], outputs: Iterable[Path] = ()) -> Inputs:
    """`own_folders` hold what is keyed in another way. `outputs` are made later, by hotforge."""
    own = tuple(f"{folder}/" for folder in own_folders)
    written = {
        name
        for path in outside(usage.written.keys() | usage.opened_for_update, own)
        for name in (path, os.path.realpath(path))
    }
    files = {path: _state(path) for path in outside(usage.read, own)}
    unlisted = [str(path) for output in outputs for path in (output, *output.parents)]
    return Inputs(
        files=files,
        folders={path: _listing(path, unlisted) for path in outside(usage.listed, own)},
        environment=_digests_of_variables(),
        written=sorted(written),
        unlisted=unlisted,
        changed_meanwhile=[
            path
            for path, state in files.items()
            if isinstance(state, list)
            and state[-1] >= usage.started_ns
            and os.path.realpath(path) not in written
        ],
        is_traced=usage.is_traced,
        used_network=usage.used_network,
    )


def _digests_of_variables() -> dict[str, str]:
    return {name: cache.key(value) for name, value in environment().items()}


def outside(paths: Iterable[str], own: tuple[str, ...]) -> set[str]:
    """The paths of real files that start with none of `own`. Python's byte code is left out."""
    found = set()
    for path in paths:
        normal = os.path.normpath(path)
        is_own = f"{normal}/".startswith(own + _NOT_FILES)
        if normal.startswith("/") and not is_own and "/__pycache__" not in normal:
            found.add(normal if path.startswith(own) else path)
    return found


def _state(path: str) -> State:
    try:
        mode = os.stat(path).st_mode
        if stat.S_ISREG(mode):
            return list(file_identity(path))
    except OSError:
        return None
    return "folder" if stat.S_ISDIR(mode) else "special"


def _listing(folder: str, unlisted: Collection[str]) -> str | None:
    try:
        names = set(os.listdir(folder)) - {"__pycache__"}
    except OSError:
        return None
    return cache.key(sorted(name for name in names if os.path.join(folder, name) not in unlisted))
