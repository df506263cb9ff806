"""The launcher's command line."""

from __future__ import annotations

from hotforge.core.errors import UsageError, suggest

USAGE = """\
usage: python -m hotforge.scorep [OPTIONS] [--] (SCRIPT | -m MODULE) [ARGUMENTS]

  --out DIR          A new or empty folder for the result. Default: a new one here.
  --include PATTERN  Record only these: MODULE or MODULE:FUNCTION, with * and ?. Repeatable.
  --exclude PATTERN  Record all but these. Repeatable.
  --auto-filter      Stop recording functions that prove tiny and hot.
  --require-scorep   Fail rather than use the built-in recorder.
  --builtin          Use the built-in recorder even if there is a Score-P.

Score-P's own options, such as --mpp=mpi, --thread=pthread, --io=posix and --cuda, pass through.
"""

_WITH_VALUE = ("--out", "--include", "--exclude")
_SWITCHES = ("--auto-filter", "--require-scorep", "--builtin")
_SCOREP_VALUES = ("mpp", "thread", "io", "mutex", "libwrap", "target")
_SCOREP_SWITCHES = """cuda hip opencl openacc kokkos memory compiler user online-access openmp pomp
preprocess dynamic"""


def is_scorep_option(option: str) -> bool:
    """Whether it selects what to measure. Others make scorep-config print something else."""
    name, _, value = option.removeprefix("--").partition("=")
    if not option.startswith("--"):
        return False
    if name in _SCOREP_VALUES:
        return bool(value)
    return name != "nouser" and name.removeprefix("no") in _SCOREP_SWITCHES.split()


class Options:
    def __init__(self, arguments: list[str]) -> None:
        self.values: dict[str, list[str]] = {name: [] for name in _WITH_VALUE}
        self.switches: set[str] = set()
        self.scorep: list[str] = []
        rest = list(arguments)
        while rest and rest[0].startswith("-") and rest[0] != "-m":
            if (word := rest.pop(0)) == "--":
                break
            self._take(word, rest)
        self.program = rest
        if rest in ([], ["-m"]):
            raise UsageError("there is no program to measure", "give SCRIPT or -m MODULE last")
        if {"--builtin", "--require-scorep"} <= self.switches:
            raise UsageError("--builtin and --require-scorep rule each other out", "give one")

    def _take(self, word: str, rest: list[str]) -> None:
        name, equals, value = word.partition("=")
        if word in ("-h", "--help"):
            print(USAGE, end="")
            raise SystemExit
        if name in _WITH_VALUE:
            if not (value := value if equals or not rest else rest.pop(0)):
                raise UsageError(f"{name} needs a value", "see --help")
            self.values[name].append(value)
        elif word in _SWITCHES:
            self.switches.add(word)
        elif is_scorep_option(word):
            self.scorep.append(word)
        else:
            theirs = [*(f"{each}=" for each in _SCOREP_VALUES), *_SCOREP_SWITCHES.split()]
            known = [*_WITH_VALUE, *_SWITCHES, *(f"--{each}" for each in theirs)]
            raise UsageError(f"unknown option {word}", suggest(word, known))
