"""Finds the calls that make objects and binaries among all the processes of a build."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hotforge.pgo.recording.command_line import LAUNCHERS
from hotforge.pgo.recording.journal import Process

COMPILER = re.compile(r"([\w.]+-)*(g?cc|[gc]\+\+|clang(\+\+)?|gfortran|f77|f95)(-[\d.]+)?(-posix)?")
LINKER = re.compile(r"([\w.]+-)*(ld(\.\w+)?|mold)(-[\d.]+)?")
EDITOR = re.compile(r"([\w.]+-)*(strip|objcopy|patchelf|chrpath)(-[\d.]+)?")
"""Programs that read and write only the files that their arguments name."""

OF_A_COMPILER = re.compile(r"cc1|cc1plus|f951|collect2")


@dataclass(frozen=True, eq=False)
class Call:
    """A compiler, a linker or an editor of binaries that the build itself started."""

    process: Process
    kind: str
    program: str
    """Its path, without any launcher such as ccache."""
    words: Sequence[str]
    linker: Process | None = None
    """The linker that a compiler started."""

    @property
    def is_cxx_driver(self) -> bool:
        return "++" in os.path.basename(self.program)


def among(processes: Sequence[Process]) -> Iterator[Call]:
    """A script in a compiler's place is passed over, for the compiler that it starts."""
    drivers = {each.parent for each in processes if OF_A_COMPILER.fullmatch(each.name)}
    calls, linkers = dict[Process, Call](), dict[Process, Process]()
    for process in processes:
        if outer := next((each for each in process.ancestors() if each in calls), None):
            if LINKER.fullmatch(process.name):
                linkers.setdefault(outer, process)
        elif process.has_succeeded and (call := _call(process, is_driver=process in drivers)):
            calls[process] = call
    for process, call in calls.items():
        yield Call(process, call.kind, call.program, call.words, linkers.get(process))


def _call(process: Process, *, is_driver: bool) -> Call | None:
    argv, is_launched = process.argv, os.path.basename(process.program) in LAUNCHERS
    while len(argv) > 1 and os.path.basename(argv[0]) in LAUNCHERS:
        argv = argv[1:]
    for kind, pattern in (("compiler", COMPILER), ("linker", LINKER), ("editor", EDITOR)):
        if pattern.fullmatch(os.path.basename(argv[0])) or is_driver:
            program = _behind_launcher(argv[0], process) if is_launched else _started(process)
            return Call(process, kind, program, argv[1:]) if program else None
    return None


def _started(process: Process) -> str:
    """A program by the name that it was given, from which clang takes its language and target."""
    name = process.argv[0]
    named = name if "/" in name else shutil.which(name, path=process.env.get("PATH"))
    path = os.path.join(process.cwd, named or "")
    return path if "/" in name or os.path.realpath(path) == process.program else process.program


def _behind_launcher(name: str, process: Process) -> str | None:
    folders = process.env.get("PATH", os.defpath).split(":")
    paths = [name] * ("/" in name) + [f"{each}/{os.path.basename(name)}" for each in folders]
    for path in (os.path.join(process.cwd, each) for each in paths):
        if os.access(path, os.X_OK) and os.path.basename(os.path.realpath(path)) not in LAUNCHERS:
            return path
    return None
