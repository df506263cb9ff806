"""The compile and link commands of a build, as they would run one file at a time."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

EXTENSION_NAME = "TORCH_EXTENSION_NAME"

_TAKE_A_VALUE = ("-D", "-U", "-I", "-isystem", "-iquote")
_CHANGE_THE_INPUT = ("-include", "--include", "-imacros", "-x", "@", "-Wp,-i", "-I-", "-iprefix")
_CXX_SUFFIXES = (".cpp", ".cc", ".cxx", ".c++", ".C")


@dataclass(frozen=True)
class Compilation:
    source: str
    """The path as the command spells it, which `__FILE__` repeats."""
    command: tuple[str, ...]
    """The command without `-c`, the source and the output."""
    cwd: str

    @property
    def path(self) -> str:
        return os.path.normpath(os.path.join(self.cwd, self.source))

    @property
    def programs(self) -> tuple[str, ...]:
        """The compiler, after any launchers such as ccache."""
        return tuple(takewhile(lambda word: word[:1] not in "-@", self.command))

    @property
    def can_be_scanned(self) -> bool:
        """Whether this is C++ whose whole input can be found by following its includes."""
        changes_input = any(word.startswith(_CHANGE_THE_INPUT) for word in self.command)
        return self.source.endswith(_CXX_SUFFIXES) and not changes_input

    def options(self) -> Iterator[tuple[str, str]]:
        """Yield macro and include options as (option, value), and any other word as ("", word)."""
        words = iter(self.command[len(self.programs) :])
        for word in words:
            option = next((each for each in _TAKE_A_VALUE if word.startswith(each)), "")
            value = word[len(option) :] or (next(words, "") if option else "")
            if option not in ("", "-D", "-U"):
                value = os.path.normpath(os.path.join(self.cwd, value))
            yield option, value

    def options_without_name(self) -> tuple[tuple[str, str], ...]:
        """Return the options except for the macro that torch's builder sets for each extension."""
        return tuple(
            (option, value)
            for option, value in self.options()
            if (option, macro_name(value)) != ("-D", EXTENSION_NAME)
        )


@dataclass(frozen=True)
class Link:
    output: str
    """An absolute path."""
    before: tuple[str, ...]
    compilations: tuple[Compilation, ...]
    after: tuple[str, ...]
    """The command is `before`, the objects of `compilations`, `after`, and then the output."""
    cwd: str

    @property
    def strips(self) -> bool:
        """Whether the linker discards debug information."""
        return bool({"-s", "-Wl,-s", "-Wl,--strip-all"} & {*self.before, *self.after})

    def possible_inputs(self) -> list[str]:
        """List every path that the command may read, whether or not it exists."""
        words = [*self.before[1:], *self.after]
        parts = [p for word in words for p in word.lstrip("@").replace("=", ",").split(",")]
        paths = [word for word in dict.fromkeys([*words, *parts]) if word[:1] not in "-"]
        folders = [word[2:] for word in words if word.startswith("-L")]
        folders += os.environ.get("LIBRARY_PATH", "").split(":")
        for name in (word[2:] for word in words if word.startswith("-l")):
            files = [name[1:]] if name.startswith(":") else [f"lib{name}.so", f"lib{name}.a"]
            paths += [f"{folder}/{file}" for folder in folders if folder for file in files]
        return [os.path.normpath(os.path.join(self.cwd, path)) for path in paths]


@dataclass(frozen=True)
class Build:
    root: Path
    """The project's folder."""
    folder: Path
    """Where objects and the build's state are kept."""
    links: Sequence[Link]
    external_dirs: Sequence[str]
    """The folders of torch's and Python's headers, which are not scanned."""
    will_run_again: bool = False
    """Whether to precompile headers even if this build alone gains nothing by it."""


def macro_name(definition: str) -> str:
    """Return the name in the value of a -D or -U option."""
    return definition.partition("=")[0].partition("(")[0]
