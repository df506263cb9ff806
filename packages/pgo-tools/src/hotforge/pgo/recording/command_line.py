"""Reads a command line of gcc's kind. The script that `pgo.export` writes uses the same lists."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from hotforge.core import UsageError

C_SUFFIXES = (".c", ".i")
CXX_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".cp", ".C", ".CPP", ".ii")
FORTRAN_SUFFIXES = (".f", ".for", ".ftn", ".fpp", ".f77", ".f90", ".f95", ".f03", ".f08")
SOURCE_SUFFIXES = (*C_SUFFIXES, *CXX_SUFFIXES, *FORTRAN_SUFFIXES, *map(str.upper, FORTRAN_SUFFIXES))
HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx")
INCLUDES = ("-isystem", "-iquote", "-idirafter", "-include", "-imacros", "-I")
TAKES_VALUE = {*INCLUDES, "-o", "-x", "-D", "-U", "-L", "-l", "-u", "-z", "-T", "-B", "-MF", "-MT"}
TAKES_VALUE |= {"-MQ", "-Xlinker", "-Xassembler", "-Xpreprocessor", "-Xclang", "-mllvm", "--param"}
TAKES_VALUE |= {"-target", "-isysroot", "--sysroot", "-include-pch", "-arch", "-J", "-MJ", "-e"}
TAKES_VALUE |= {"-dumpdir", "-dumpbase", "-dumpbase-ext", "-iprefix", "-iwithprefix", "-aux-info"}
NO_CODE = {"-E", "-M", "-MM", "-fsyntax-only", "--version", "-###"}
NO_FINAL_LINK = {"-c", "-S", "-r", "-nostdlib", "-nodefaultlibs"}
CONFIGURE_TESTS = (
    "/conftest.",
    "/meson-private/",
    "/CMakeFiles/CMakeTmp",
    "/CMakeFiles/CMakeScratch",
)
LAUNCHERS = ("ccache", "sccache", "distcc", "icecc")

_LANGUAGES = {"c": "c", "cpp-output": "c", "c++": "c++", "c++-cpp-output": "c++"}
_LANGUAGES |= dict.fromkeys(["f77", "f77-cpp-input", "f95", "f95-cpp-input"], "fortran")
_NAMES_AN_OUTPUT = re.compile(
    r"-[ox].*|-c|-M.*|-Wp,-M.*|-save-temps.*|-dump(dir|base).*|-aux-info|-gsplit-dwarf.*"
    r"|-f(stack-usage|dump-.*|opt-info.*|time-trace.*|callgraph-info.*|(deps|module-mapper).*)"
)
_FOR_THE_LINKER = re.compile(
    r"-[lLT].*|-Wl,.*|-Xlinker|-[usze]|-shared.*|--?static.*|-rdynamic|-(no-)?pie|-fuse-ld=.*"
    r"|--ld-path=.*|-nostdlib|-nostartfiles|-nodefaultlibs|-r"
)
_ABOUT_MESSAGES = re.compile(
    r"-w|-W(?!no-|[ap],).*|-pedantic.*|-v|-f(no-)?(diagnostics|color-diag|message-length).*"
)

Argument = tuple[str, ...]
"""An input, or an option with its value if that is a word of its own."""


@dataclass(frozen=True)
class Source:
    path: str
    """As the command spells it."""
    language: str
    """c, c++ or fortran."""
    stated_language: str
    """The value of the -x before it, if there is one."""


@dataclass(frozen=True)
class CommandLine:
    arguments: Sequence[Argument]
    sources: Sequence[Source]

    def has(self, *options: str) -> bool:
        return any(each[0] in options for each in self.arguments)

    @property
    def output(self) -> str | None:
        named = ["".join(each)[2:] for each in self.arguments if each[0].startswith("-o")]
        return named[-1] if named else None

    @property
    def flags(self) -> list[Argument]:
        """The options that decide what a source means and which code it gets."""
        return [
            each
            for each in self.arguments
            if each[0].startswith("-") and each[0] != "-"
            if not any(
                pattern.fullmatch(each[0])
                for pattern in (_NAMES_AN_OUTPUT, _FOR_THE_LINKER, _ABOUT_MESSAGES)
            )
        ]


def parse(words: Iterable[str], *, is_cxx_driver: bool = False) -> CommandLine:
    arguments, sources, stated, remaining = list[Argument](), [], "", iter(words)
    for word in remaining:
        arguments.append((word, next(remaining, "")) if word in TAKES_VALUE else (word,))
        if word.startswith("-x"):
            stated = "".join(arguments[-1])[2:].replace("none", "")
        elif (word == "-" or not word.startswith("-")) and (
            language := _LANGUAGES.get(stated) if stated else _language_of(word, is_cxx_driver)
        ):
            sources.append(Source(word, language, stated))
    return CommandLine(arguments, sources)


def _language_of(path: str, is_cxx_driver: bool) -> str | None:
    if path.endswith(CXX_SUFFIXES):
        return "c++"
    if path.endswith(C_SUFFIXES):
        return "c++" if is_cxx_driver else "c"
    return "fortran" if path.lower().endswith(FORTRAN_SUFFIXES) else None


def expanded(words: Iterable[str], read: Callable[[str], bytes | None]) -> Iterator[str]:
    """The words, with those of each response file in its place."""
    for word in words:
        content = read(word[1:]) if word.startswith("@") else None
        yield from [word] if content is None else expanded(shlex.split(os.fsdecode(content)), read)


def split_flags(text: str, where: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as problem:
        raise UsageError(f"cannot read {where}: {problem}", "correct its quotes") from None


def joined(arguments: Iterable[Argument]) -> list[str]:
    return [word for each in arguments for word in each]


def is_configure_test(path: str) -> bool:
    """CMake names the folder in which it identifies a compiler after its own version."""
    return any(part in path for part in CONFIGURE_TESTS) or bool(re.search(r"/CMakeFiles/\d", path))
