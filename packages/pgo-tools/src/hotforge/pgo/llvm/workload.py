"""clang's default work: compiling LLVM's own Support library, which has both C and C++."""

import json
import shlex
from pathlib import Path

from hotforge.core import UsageError

_MAX_FILES = {".c": 6, ".cpp": 30}
_EVALUATED = 4
_LEVELS = (["-O2"], ["-O2", "-g"], ["-O0", "-g"], ["-O3"])


def commands(build: Path) -> tuple[list[str], list[str]]:
    """The commands to train on, and commands on other files to compare on."""
    entries = json.loads((build / "compile_commands.json").read_text())
    entries = sorted(entries, key=lambda entry: entry["file"])
    support = [entry for entry in entries if "/lib/Support/" in entry["file"]]
    train, evaluate = list[str](), list[str]()
    for suffix, limit in _MAX_FILES.items():
        found = [each for each in support if each["file"].endswith(suffix)]
        found = found or [each for each in entries if each["file"].endswith(suffix)]
        for number, entry in enumerate(found[:: max(len(found) // limit, 1)]):
            words = shlex.split(entry["command"])
            kept = [word for word in words if word.startswith(("-I", "-D", "-std="))]
            line = ["clang", *kept, "-w", *_LEVELS[number % len(_LEVELS)], "-c", entry["file"]]
            if number % 7 == 1 and len(evaluate) < _EVALUATED:
                evaluate.append(shlex.join([*line, "-S", "-o", "-"]))
            else:
                train.append(shlex.join([*line, "-o", "/dev/null"]))
    if not train:
        raise UsageError("this tree has no C or C++ to train clang on", "give --train CMD")
    return train, evaluate
