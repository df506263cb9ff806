"""Answers a `Host`'s questions from the running system."""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Mapping, Sequence

from hotforge.core.errors import UsageError, require_linux
from hotforge.core.identity import file_identity
from hotforge.probes import syscalls, text, tools

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ROOTED = (
    r"/(proc|sys|etc|opt|run|var/run|dev|\.dockerenv|\.singularity\.d"
    r"|usr/local/(Ascend|cuda[^/]*))(/|$)"
)
_FIRST_BLOCK = 1 << 14
_MAX_FILE = 8 << 20
_MAX_LINKS = 40
_LARGE_FOLDER = 8192
_SETTLED_SECONDS = 2


class Machine:
    def __init__(
        self, root: str | os.PathLike[str] | None, environ: Mapping[str, str] | None
    ) -> None:
        require_linux()
        if root is not None and not os.path.isdir(root):
            raise UsageError(f"the root {root} is not a folder", "give one that holds proc and sys")
        self.root = "" if root is None else os.path.realpath(root).rstrip("/")
        self.environ = os.environ if environ is None else environ
        self.listings: dict[object, list[str]] = {}

    def answer(self, question: str, subject: Any, **options: Any) -> Any:
        """Call the method that `question` names."""
        return getattr(self, question)(subject, **options)

    def on_disk(self, path: str) -> str:
        if self.root and re.match(_ROOTED, path) and not path.startswith(self.root + "/"):
            return self.root + self._within_root(path)
        return path

    def _within_root(self, path: str) -> str:
        """Follow links as a process confined to the root would."""
        done, pending, links = "", path.split("/"), 0
        while pending:
            part = pending.pop(0)
            if part == "..":
                done = done.rpartition("/")[0]
            elif os.path.islink(f"{self.root}{done}/{part}") and links < _MAX_LINKS:
                target = os.readlink(f"{self.root}{done}/{part}").removeprefix(self.root)
                done, links = "" if target.startswith("/") else done, links + 1
                pending[:0] = target.split("/")
            elif part not in ("", "."):
                done += f"/{part}"
        return done

    def read(self, path: str, keep: str | None) -> str | None:
        # The kernel writes cpuinfo as it is read, slowly; the first processor's part is enough.
        data, limit = b"", _FIRST_BLOCK if keep and keep.startswith(r"\A") else _MAX_FILE
        try:
            with open(self.on_disk(path), "rb", buffering=0) as stream:
                while len(data) < limit and (chunk := stream.read(_FIRST_BLOCK)):
                    data += chunk
        except (OSError, ValueError):
            return None
        content = data.decode(errors="replace").removeprefix("\ufeff").replace("\r\n", "\n")
        return text.matches(keep, content)

    def names(self, folder: str, keep: str) -> list[str]:
        try:
            found = self._listing(self.on_disk(folder))
        except (OSError, ValueError):
            return []
        return sorted(filter(re.compile(keep).fullmatch, found)) if found else []

    def _listing(self, folder: str) -> list[str]:
        """List a folder. Large ones are cached, since several probes search /usr/bin."""
        info = os.stat(folder)
        if info.st_size < _LARGE_FOLDER or time.time() - info.st_ctime < _SETTLED_SECONDS:
            return os.listdir(folder)
        key = file_identity(folder)
        if key not in self.listings:
            self.listings[key] = os.listdir(folder)
        return self.listings[key]

    def exists(self, path: str) -> bool:
        return os.path.exists(self.on_disk(path))

    def may_use(self, path: str) -> bool:
        return os.access(self.on_disk(path), os.R_OK | os.W_OK)

    def realpath(self, path: str) -> str:
        real = self.on_disk(path)
        if real != path:
            return real.removeprefix(self.root)
        try:  # The kernel does this faster than os.path.realpath.
            fd = os.open(path, os.O_PATH)
            try:
                return os.readlink(f"/proc/self/fd/{fd}")
            finally:
                os.close(fd)
        except OSError:
            return os.path.realpath(path)

    def env(self, name: str) -> str:
        return self.environ.get(name, "")

    def is_set(self, name: str) -> bool:
        return bool(self.env(name))

    def launch(self, _: None, asked: bool) -> bool:
        return asked

    def which(self, subject: tuple[str, str | None]) -> str | None:
        name, folder = subject
        if folder:
            candidates = [self.on_disk(f"{folder}/{name}")]
        elif "/" in name:
            candidates = [name]
        else:
            candidates = [f"{each}/{name}" for each in self.env("PATH").split(":") if each]
        for path in candidates:
            if os.access(path, os.X_OK) and os.path.isfile(path):
                return os.path.abspath(path)
        return None

    def run(
        self, argv: Sequence[str], depends: Sequence[str], **options: Any
    ) -> tuple[int | None, str]:
        return tools.run(argv, self.environ, depends=[*map(self.on_disk, depends)], **options)

    def fact(self, name: str) -> object:
        match name:
            case "rooted":
                return bool(self.root)
            case "affinity":
                return len(os.sched_getaffinity(0))
            case "euid":
                return os.geteuid()
            case "machine":
                return os.uname().machine
            case "cwd":
                return os.getcwd()
            case "python":
                return sys.executable
            case "cache":
                return syscalls.try_cache()
            case "perf":
                return syscalls.open_perf_events()
        raise KeyError(name)
