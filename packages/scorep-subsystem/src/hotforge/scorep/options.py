"""The launcher's command line."""

from __future__ import annotations

import os

from hotforge.core.errors import UsageError, suggest

USAGE = """\
usage: python -m hotforge.scorep [OPTIONS] [--] (SCRIPT | -m MODULE) [ARGUMENTS]

  --out DIR             A new or empty folder for the result. Default: a new one here.
  --include PATTERN     Record only these: MODULE or MODULE:FUNCTION, with * and ?. Repeatable.
  --exclude PATTERN     Record all but these. Repeatable.
  --auto-filter         Stop recording functions that prove tiny and hot.
  --c-calls             Record calls into C. The default with the built-in recorder.
  --no-c-calls          Record Python functions only. The default with Score-P.
  --no-children         Leave child processes and their environment alone.
  --region-names STYLE  qualified (mod:Class.method) or bindings (mod.Class:method).
  --require-scorep      Fail rather than use the built-in recorder.
  --builtin             Use the built-in recorder even if there is a Score-P.

The flags of Score-P's Python bindings:

  --noinstrumenter, --nopython  Record user regions only, until the program enables more.
  --instrumenter-type TYPE      dummy records nothing. profile, trace, cProfile and cTrace
                                all select hotforge's instrumenter.
  --instrumenter-file FILE      A script to run before the program.
  --keep-files                  Keep the intermediate files, and say where they are.
  --verbose, -v                 Say how the measurement is set up.
  --mpi                         The same as --mpp=mpi.

Score-P's own options, such as --mpp=mpi, --thread=pthread, --io=posix and --cuda, pass through.
"""

_CHOICES = {
    "--instrumenter-type": ("profile", "trace", "cProfile", "cTrace", "dummy"),
    "--region-names": ("qualified", "bindings"),
}
_WITH_VALUE = ("--out", "--include", "--exclude", "--instrumenter-file", *_CHOICES)
_SWITCHES = (
    *("--auto-filter", "--c-calls", "--no-c-calls", "--no-children", "--require-scorep"),
    *("--builtin", "--noinstrumenter", "--keep-files", "--verbose"),
)
_ALIASES = {"--nopython": "--noinstrumenter", "-v": "--verbose", "--mpi": "--mpp=mpi"}
_OPPOSITES = (("--builtin", "--require-scorep"), ("--c-calls", "--no-c-calls"))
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
    if name in ("noio", "nouser"):
        return name == "noio"
    return name.removeprefix("no") in _SCOREP_SWITCHES.split()


class Options:
    """A parsed command line. Raises `UsageError` for one that is wrong."""

    def __init__(self, arguments: list[str]) -> None:
        self.values: dict[str, list[str]] = {name: [] for name in _WITH_VALUE}
        self.switches: set[str] = set()
        self.scorep: list[str] = []
        rest = list(arguments)
        while rest and rest[0].startswith("-") and rest[0] != "-m":
            if (word := rest.pop(0)) == "--":
                break
            self._take(_ALIASES.get(word, word), rest)
        self.program = rest
        if rest in ([], ["-m"]):
            raise UsageError("there is no program to measure", "give SCRIPT or -m MODULE last")
        for one, other in _OPPOSITES:
            if {one, other} <= self.switches:
                raise UsageError(f"{one} and {other} rule each other out", "give one")
        if (script := self.last("--instrumenter-file")) and not os.path.isfile(script):
            raise UsageError(f"there is no file {script}", "correct --instrumenter-file")

    def last(self, name: str) -> str:
        """Return the value that an option was last given, or an empty string."""
        return self.values[name][-1] if self.values[name] else ""

    def _take(self, word: str, rest: list[str]) -> None:
        name, equals, value = word.partition("=")
        if word in ("-h", "--help"):
            print(USAGE, end="")
            raise SystemExit
        if name in _WITH_VALUE:
            if not equals and rest:
                value = rest.pop(0)
            if not value:
                raise UsageError(f"{name} needs a value", "see --help")
            if name in _CHOICES and value not in _CHOICES[name]:
                raise UsageError(f"{name} cannot be {value}", suggest(value, _CHOICES[name]))
            self.values[name].append(value)
        elif word in _SWITCHES:
            self.switches.add(word)
        elif is_scorep_option(word):
            self.scorep.append(word)
        else:
            passed_on = [*(f"{each}=" for each in _SCOREP_VALUES), *_SCOREP_SWITCHES.split()]
            known = [*_WITH_VALUE, *_SWITCHES, *_ALIASES, *(f"--{each}" for each in passed_on)]
            raise UsageError(f"unknown option {word}", suggest(word, known))
