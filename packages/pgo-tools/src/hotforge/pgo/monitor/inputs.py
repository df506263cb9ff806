"""Everything that some work read, so that its result is reused only while all of that stands."""

import errno
import itertools
import os
import re
import stat
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import cache
from hotforge.pgo.monitor.digests import Digests
from hotforge.pgo.monitor.launcher import Usage

_NOT_FILES = re.compile(r"/proc/|/sys/|/dev/(?!shm/)")
_LOADERS_CACHE = "/etc/ld.so.cache"
_OF_THE_TERMINAL = re.compile(
    r"_|SHLVL|(OLD)?PWD|WINDOWID|TMUX(_PANE)?|STY|(I?TERM|XDG)_SESSION_ID|GPG_TTY"
    r"|COLUMNS|LINES|SSH_(CLIENT|CONNECTION|TTY)|HOTFORGE_PGO_\w+"
)


def environment() -> dict[str, str]:
    """The variables that builds and workloads get.

    Nothing tells which of them a command uses, so all are inputs. Those that differ from one
    terminal to the next are withheld, so that they cannot matter.
    """
    return {name: os.environ[name] for name in os.environ if not _OF_THE_TERMINAL.fullmatch(name)}


@dataclass(frozen=True)
class Inputs:
    """The state of all that some work read, outside hotforge's own folders, when it ended."""

    files: Mapping[str, Mapping[str, str]]
    """For each path, what the work learnt about it, such as its content, as that was."""
    folders: Mapping[str, str | None]
    """Those that it listed, with a digest of the names in them."""
    environment: Mapping[str, str]
    """Each variable's digest, since they may hold secrets."""
    written: Sequence[str]
    unlisted: Sequence[str]
    """Paths that do not count in a folder's listing, because hotforge makes them."""
    changed_meanwhile: Sequence[str]
    """Files whose content something else may have changed while the work ran."""
    touched_meanwhile: Sequence[str]
    """Files that were written to while the work ran, and have their earlier content."""
    is_traced: bool
    used_network: bool

    def first_change(self) -> str | None:
        """Why the same work might read something else now, or None if it would read the same."""
        if not self.is_traced or self.used_network:
            return "it used the network" if self.is_traced else "it could not be traced"
        variables = self.environment.items() ^ _digests_of_variables().items()
        changed = f"${min(variables)[0]}" if variables else self.first_changed_path()
        return changed and f"{changed} has changed"

    def first_changed_path(self) -> str | None:
        changed = itertools.chain(
            self.changed_meanwhile,
            self._differing(self.files),
            (path for path, was in self.folders.items() if _listing(path, self.unlisted) != was),
        )
        return next(changed, None)

    def regular_files(self) -> list[str]:
        return [path for path, was in self.files.items() if "file " in "".join(was.values())]

    def changed_files(self) -> set[str]:
        """The files that were there for the work, and that have changed since it began."""
        return {*self.changed_meanwhile, *self._differing(self.regular_files())}

    def _differing(self, paths: Iterable[str]) -> list[str]:
        reader = _Reader(self.files)
        found = [
            path for path in paths if reader.states(path, self.files[path]) != self.files[path]
        ]
        reader.digests.save()
        return found


def collect(usage: Usage, own_folders: Iterable[Path], outputs: Iterable[Path] = ()) -> Inputs:
    """`own_folders` hold what is keyed in another way. `outputs` are made later, by hotforge."""
    own = tuple(f"{folder}/" for folder in own_folders)
    written = {
        name
        for path in outside(usage.written.keys() | usage.opened_for_update, own)
        for name in (path, os.path.realpath(path))
    }
    learnt: dict[str, set[str]] = defaultdict(set)
    for path, kinds in usage.read.items():
        for name in outside([path], own):
            # Work that first removes its own old output does not depend on that.
            learnt[name] |= kinds - {"presence"} if name in written else kinds
    reader = _Reader(learnt)
    files = {path: reader.states(path, kinds) for path, kinds in learnt.items() if kinds}
    changed, touched = [], []
    for path in files.keys() - {_LOADERS_CACHE}:
        if not os.path.isfile(path) or (status := os.stat(path)).st_ctime_ns < usage.started_ns:
            continue
        if os.path.realpath(path) in written:
            continue
        is_modified = status.st_mtime_ns >= usage.started_ns
        if "content" not in files[path]:
            changed += [path] if is_modified and "status" in files[path] else []
        elif not reader.digests.was_the_same_at(path, usage.started_ns):
            changed.append(path)
        elif is_modified:
            touched.append(path)
    reader.digests.save()
    unlisted = [str(path) for output in outputs for path in (output, *output.parents)]
    return Inputs(
        files=files,
        folders={path: _listing(path, unlisted) for path in outside(usage.listed, own)},
        environment=_digests_of_variables(),
        written=sorted(written),
        unlisted=unlisted,
        changed_meanwhile=changed,
        touched_meanwhile=touched,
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
        is_own = f"{normal}/".startswith(own) or _NOT_FILES.match(f"{normal}/")
        if normal.startswith("/") and not is_own and "/__pycache__" not in normal:
            found.add(normal if path.startswith(own) else path)
    return found


class _Reader:
    """Tells the present state of the paths that some work used."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.digests, self.names = (
            Digests(),
            {os.fsencode(os.path.basename(each)) for each in paths},
        )

    def states(self, path: str, kinds: Collection[str]) -> dict[str, str]:
        """A file that was read is judged by its content, and not by its times."""
        link = f"link to {os.readlink(path)}: " if os.path.islink(path) else ""
        wanted = (each for each in kinds if each != "status" or "content" not in kinds)
        return {kind: link + self._state(path, kind) for kind in wanted}

    def _state(self, path: str, kind: str) -> str:
        try:
            status = os.stat(path)
            if kind == "attributes":
                return str({name: os.getxattr(path, name) for name in sorted(os.listxattr(path))})
            if kind == "presence" or not stat.S_ISREG(status.st_mode):
                return "folder" if stat.S_ISDIR(status.st_mode) else "present"
            if kind == "status":
                return (
                    f"file {status.st_size} {status.st_mtime_ns} {status.st_mode} {status.st_uid}"
                )
            if path == _LOADERS_CACHE:  # Installing any library rewrites it.
                entries = Path(path).read_bytes().split(b"\0")
                return str(
                    [
                        each
                        for each in entries
                        if each.rpartition(b"/")[2] in self.names and b"/" in each
                    ]
                )
            return f"file {self.digests.of(path)} {status.st_mode & stat.S_IXUSR}"
        except OSError as error:
            return errno.errorcode[error.errno or errno.EIO]


def _listing(folder: str, unlisted: Collection[str]) -> str | None:
    try:
        names = set(os.listdir(folder)) - {"__pycache__"}
    except OSError:
        return None
    return cache.key(sorted(name for name in names if os.path.join(folder, name) not in unlisted))
