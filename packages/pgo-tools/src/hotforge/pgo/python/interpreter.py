"""The Python that a wheel is built for."""

import json
import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import MissingError, process
from hotforge.core.identity import file_identity
from hotforge.pgo import assets
from hotforge.probes import Host
from hotforge.probes.internal_api import interpreters, numbers

MIN_VERSION = (3, 10)


@dataclass(frozen=True)
class Interpreter:
    executable: str
    version: str
    abi: str
    include: str
    variables: Mapping[str, str]
    """The compiler and linker commands that Python was built with."""

    @property
    def tag(self) -> str:
        return tag_of(self.abi)

    def require_headers(self) -> None:
        if not Path(self.include, "Python.h").is_file():
            raise MissingError(
                f"{self.executable} has no Python.h in {self.include}",
                "install its headers (Debian: apt install python3-dev)",
            )

    def identity(self) -> object:
        return self.executable, file_identity(self.executable)


def tag_of(abi: str) -> str:
    """Such as cp312, or cp314t for a free-threaded Python."""
    return "cp" + re.sub(r"\W.*", "", abi.partition("-")[2])


def installed() -> dict[str, str]:
    """The first working Python of each tag, such as cp312, among those that `doctor` lists."""
    return {f"cp{each.abi}": each.path for each in reversed(interpreters(Host()))}


def _of_version(version: str) -> str | None:
    wanted = numbers(version)
    for each in interpreters(Host()):
        if numbers(each.version)[: len(wanted)] == wanted and each.free_threaded == (
            "t" in version
        ):
            return each.path
    return None


def find(name: str | None) -> Interpreter:
    """`name` is a path, a command or a version such as 3.12 or 3.14t."""
    name = "python3" if name == "3" else name or sys.executable
    path = _of_version(name) if re.fullmatch(r"\d+(\.\d+)+t?", name) else shutil.which(name)
    fix = "give --python the path of a Python {}.{} or later, or a version that `doctor` lists"
    fix = fix.format(*MIN_VERSION)
    if path is None:
        raise MissingError(f"there is no Python {name!r}", fix)
    answer = process.run([path, "-I", assets.FOLDER / "describe_python.py"], timeout=60)
    try:
        facts = json.loads(answer.stdout.splitlines()[-1])
        version = ".".join(map(str, facts["version"]))
    except (ValueError, LookupError, TypeError):
        said = answer.stderr.strip().splitlines()[:1] or ["it gave no answer"]
        raise MissingError(f"{path} is not a working Python: {said[0]}", fix) from None
    if tuple(facts["version"]) < MIN_VERSION:
        raise MissingError(f"{path} is Python {version}, which is too old", fix)
    return Interpreter(
        facts["executable"], version, facts["abi"], facts["include"], facts["variables"]
    )


def without_foreign_packages(env: Mapping[str, str]) -> dict[str, str]:
    """Drop the variables that would make a venv see another Python's packages."""
    foreign = ("PYTHONHOME", "PYTHONPATH", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_USER")
    return {name: value for name, value in env.items() if name not in foreign}
