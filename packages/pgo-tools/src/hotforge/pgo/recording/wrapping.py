"""Records a build where processes cannot be traced, with wrappers on PATH that change nothing."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from hotforge.pgo.recording import calls

_DRIVERS = ("CC", "CXX", "FC")


def environment(
    folder: Path, monitor: Path, options: Sequence[str], env: Mapping[str, str]
) -> dict[str, str]:
    """Fill the new `folder` with a wrapper for each tool. `options` are the monitor's."""
    folder.mkdir()
    tools, env = dict[str, str](), dict(env)
    for place in filter(os.path.isdir, reversed(env["PATH"].split(":"))):
        tools |= {name: f"{place}/{name}" for name in os.listdir(place)}
    for variable in env.keys() & _DRIVERS:
        program, space, flags = env[variable].partition(" ")
        if "/" in program:
            tools[name := os.path.basename(program)] = program
            env[variable] = name + space + flags
    for name, path in tools.items():
        if any(each.fullmatch(name) for each in (calls.COMPILER, calls.LINKER, calls.EDITOR)):
            call = shlex.join([str(monitor), os.devnull, "wrap", *options, "--", path])
            write_wrapper(folder / name, f'exec {call} "$@"')
    return env | {"PATH": f"{folder}:{env['PATH']}"}


def write_wrapper(path: Path, lines: str) -> None:
    """It takes its folder off PATH, so that ccache or a script behind it finds the real tool."""
    without = shlex.quote(f"s|:{path.parent}:|:|g; s/^://; s/:$//")
    write_script(path, f'PATH=$(printf %s ":$PATH:" | sed {without})\n{lines}')


def write_script(path: Path, lines: str) -> None:
    path.write_bytes(os.fsencode(f"#!/bin/sh\n{lines}\n"))
    path.chmod(0o755)
