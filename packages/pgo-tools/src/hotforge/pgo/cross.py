"""A build for another processor than this machine's, and how its programs are started here."""

import os
import platform
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass

from hotforge.core import MissingError, UsageError
from hotforge.core.errors import suggest

_PROCESSORS = {"aarch64-linux-gnu": ("arm64", 183), "x86_64-linux-gnu": ("amd64", 62)}
"""Debian's name and ELF's number for each target."""


@dataclass(frozen=True)
class Cross:
    triple: str
    runner: tuple[str, ...] = ()
    """The words that go before a program and its arguments. Without them, none can be run."""

    @property
    def machine(self) -> str:
        return self.triple.partition("-")[0]

    @property
    def debian_name(self) -> str:
        return _PROCESSORS[self.triple][0]

    @property
    def has_qemu(self) -> bool:
        return bool(self.runner) and os.path.basename(self.runner[0]).startswith("qemu-")

    def tool(self, name: str) -> str:
        """The path of one of the target's binutils, such as strip."""
        if not (path := shutil.which(f"{self.triple}-{name}")):
            fix = f"install it (Debian: apt install g++-{self.triple.replace('_', '-')})"
            raise MissingError(f"there is no {self.triple}-{name}", fix)
        return path

    def is_for_it(self, binary: bytes) -> bool:
        return int.from_bytes(binary[18:20], "little") == _PROCESSORS[self.triple][1]

    def with_libraries(self, env: Mapping[str, str]) -> dict[str, str]:
        """The environment in which qemu finds the libraries of Debian's cross compilers."""
        root = f"/usr/{self.triple}"
        if "QEMU_LD_PREFIX" in env or not os.path.isdir(f"{root}/lib"):
            return dict(env)
        # The loader would prefer another libc than its own, if one is installed for the target.
        path = ":".join(filter(None, [env.get("LD_LIBRARY_PATH"), f"{root}/lib"]))
        return {**env, "QEMU_LD_PREFIX": root, "LD_LIBRARY_PATH": path}


def of(target: str | None, runner: str | None) -> Cross | None:
    """Reads `--target` and `--runner`. The default runner is qemu, if it is installed."""
    if not target:
        if runner:
            raise UsageError("--runner starts the programs of a cross build", "give --target too")
        return None
    if target not in _PROCESSORS:
        raise UsageError(f"--target cannot be {target!r}", suggest(target, _PROCESSORS))
    if (machine := Cross(target).machine) == platform.machine():
        raise UsageError(f"{target} is this machine's own processor", "leave out --target")
    try:
        program, *options = shlex.split(runner or f"qemu-{machine}")
    except ValueError:
        raise UsageError(f"--runner cannot be {runner!r}", "give a command") from None
    if path := shutil.which(os.path.expanduser(program)):
        return Cross(target, (os.path.abspath(path), *options))
    if runner:
        fix = "name an executable script, or install qemu (Debian: apt install qemu-user)"
        raise MissingError(f"there is no runner {program!r}", fix)
    return Cross(target)
