"""The interface through which a probe reads a machine."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence

from hotforge.probes.machine import Machine
from hotforge.probes.record import Record
from hotforge.probes.result import Unknown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Self

    from hotforge.probes.replay import RecordedMachine

DEFAULT_TIMEOUT = 20.0


class Output(Record):
    status: int
    text: str
    """The standard output, followed by the standard error."""

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def complaint(self) -> str:
        """The first line that is not blank or a rule, for use in a message."""
        lines = (line.strip() for line in self.text.splitlines() if line.strip(" -=*\t"))
        return next(lines, f"exit status {self.status}")[:200]


class Host:
    """This machine. With `root`, system folders such as /proc are read under that folder.

    Every question goes through `_answer`, which is what recordings keep and replay.
    """

    def __init__(
        self,
        root: str | os.PathLike[str] | None = None,
        *,
        environ: Mapping[str, str] | None = None,
    ) -> None:
        self._machine = Machine(root, environ)
        self._source: Machine | RecordedMachine = self._machine
        self._evidence: list[str] = []
        self._version: object = 1
        self._deadline: float | None = None
        self._launch = False

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Host:
        """Return the machine that `probes.record` saved in `path`."""
        from hotforge.probes import replay

        host = Host(environ={})
        host._source = replay.load(path)
        return host

    def _answer(self, question: str, subject: Any, **options: Any) -> Any:
        return self._source.answer(question, subject, **options)

    def _for_probe(self, version: object, deadline: float, launch: bool) -> Self:
        view = object.__new__(type(self))
        vars(view).update(vars(self))
        view._evidence, view._version, view._deadline, view._launch = [], version, deadline, launch
        return view

    @property
    def launch(self) -> bool:
        """Whether the probe may take seconds to try the real thing."""
        return bool(self._answer("launch", None, asked=self._launch))

    def read(self, path: str, keep: str | None = None) -> str | None:
        """Return a file's text, or its matches of the pattern `keep`. None if it is unreadable."""
        text: str | None = self._answer("read", path, keep=keep)
        if text is not None:
            self._evidence.append(f"{path}: {' '.join(text[:120].split())}")
        return text

    def names(self, folder: str, pattern: str) -> list[str]:
        """List the names in a folder that match the pattern in full, sorted."""
        return list(self._answer("names", folder, keep=pattern))

    def exists(self, path: str) -> bool:
        if found := bool(self._answer("exists", path)):
            self._evidence.append(f"{path} exists")
        return found

    def may_use(self, path: str) -> bool:
        """Return whether this process may read and write the path."""
        return bool(self._answer("may_use", path))

    def realpath(self, path: str) -> str:
        return str(self._answer("realpath", path))

    def env(self, name: str) -> str:
        return str(self._answer("env", name))

    def is_set(self, name: str) -> bool:
        """Return whether a variable is set, without putting its value in a recording."""
        return bool(self._answer("is_set", name))

    def which(self, name: str, folder: str | None = None) -> str | None:
        """Find a program on PATH, or in `folder`."""
        path: str | None = self._answer("which", (name, folder))
        return path

    def run(
        self,
        argv: Sequence[str],
        *,
        keep: str | None = None,
        env: Mapping[str, str | None] | None = None,
        variables: Sequence[str] = (),
        depends: Sequence[str] = (),
        cached: bool = True,
    ) -> Output:
        """Run a program that `which` found. The output of a success is cached.

        `variables` and `depends` name the variables and the files that the output depends on.
        In `env`, None unsets a variable. A variable's name may end in *.
        """
        left = DEFAULT_TIMEOUT if self._deadline is None else self._deadline - time.monotonic()
        self._evidence.append(f"$ {' '.join(argv)}")
        status, text = self._answer(
            "run",
            tuple(argv),
            keep=keep,
            env=env or {},
            variables=variables,
            depends=depends,
            version=self._version if cached else None,
            timeout=max(left, 0.01),
        )
        if status is None:
            raise Unknown(f"{argv[0]} timed out", "see why it hangs, or give a longer --timeout")
        return Output(status, text)

    def _fact(self, name: str) -> Any:
        """Return the result of a system call. `Machine.fact` lists the names."""
        return self._answer("fact", name)


def check_output(host: Host, argv: Sequence[str], **options: Any) -> str:
    """Return a program's output. Raise `Unknown` if the program fails."""
    output = host.run(argv, **options)
    if not output.ok:
        raise Unknown(f"{argv[0]} failed: {output.complaint}", "repair or reinstall it")
    return output.text


def search_path(host: Host, variable: str = "PATH") -> list[str]:
    return list(dict.fromkeys(filter(None, host.env(variable).split(":"))))
