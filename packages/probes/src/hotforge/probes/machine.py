"""Answers a `Host`'s questions from the running system."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from hotforge.core.errors import UsageError, require_linux
from hotforge.probes import syscalls, text, tools

_ROOTED = re.compile(
    r"/(proc|sys|etc|opt|run|var/run|dev|\.dockerenv|\.singularity\.d"
    r"|usr/local/(Ascend|cuda[^/]*))(/|$)"
)
_MAX_FILE = 8 << 20
_MAX_LINKS = 40


class Machine:
    def __init__(
        self, root: str | os.PathLike[str] | None, environ: Mapping[str, str] | None
    ) -> None:
        require_linux()
        if root is not None and not os.path.isdir(root):
            raise UsageError(f"the root {root} is no folder", "give one that holds proc and sys")
        self.root = "" if root is None else os.path.realpath(root).rstrip("/")
        self.environ = os.environ if environ is None else environ

    def on_disk(self, path: str) -> str:
        if self.root and _ROOTED.match(path) and not path.startswith(self.root + "/"):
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
        try:
            with open(self.on_disk(path), "rb") as stream:
                data = stream.read(_MAX_FILE)
        except (OSError, ValueError):
            return None
        content = data.decode(errors="replace").removeprefix("\ufeff").replace("\r\n", "\n")
        return text.kept(keep, content)

    def names(self, folder: str, keep: str) -> list[str]:
        try:
            return sorted(filter(re.compile(keep).fullmatch, os.listdir(self.on_disk(folder))))
        except (OSError, ValueError):
            return []

    def exists(self, path: str) -> bool:
        return os.path.exists(self.on_disk(path))

    def may_use(self, path: str) -> bool:
        return os.access(self.on_disk(path), os.R_OK | os.W_OK)

    def realpath(self, path: str) -> str:
        real = self.on_disk(path)
        return os.path.realpath(path) if real == path else real.removeprefix(self.root)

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
            case "perf":
                return syscalls.open_perf_events()
        raise KeyError(name)
