"""Reads enough of C++ files to tell which can share a precompiled header or a unity file.

A clash that the compiler reports is dealt with then. This looks for those that it would accept:
a macro, a using-directive or an overload of one file that changes the meaning of the next.
"""

import functools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

_NOISE = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?\*/|R"(\w*)\(.*?\)\1"|(?P<kept>^[ \t]*\#(?:\\\n|[^\n])*)"""
    r"""|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])+'""",
    re.DOTALL | re.MULTILINE,
)
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w+)((?:\\\n|[^\n])*)", re.MULTILINE)
_TOKEN = re.compile(r"(?:::\s*)?[A-Za-z_]\w*|[{}();=]")
_TORCH = ("ATen/", "c10/", "torch/")
_NO_NAMES = {"operator", "decltype", "alignas", "static_assert", "__attribute__", "noexcept"}


@dataclass(frozen=True)
class Source:
    includes: frozenset[str]
    """Of the file and of the project's headers that it reaches."""
    torch_headers: tuple[str, ...]
    """Those that it includes for certain, in order."""
    macros: frozenset[str]
    usings: frozenset[str]
    declared: frozenset[str]
    internal: frozenset[str]
    words: frozenset[str]
    standalone: bool
    """It steers its headers or the compiler, so nothing may come before it or after it."""

    def clashes_with(self, other: "Source") -> bool:
        overloads = self.declared & other.declared
        captured = self.internal & other.words or other.internal & self.words
        return bool(self.usings != other.usings or overloads or captured)


@dataclass(frozen=True)
class _File:
    directives: Sequence[tuple[str, str, bool]]
    """The name, the rest, and whether it is under a condition."""
    code: str


class Scanner:
    def __init__(self, include_dirs: Sequence[Path]) -> None:
        self.include_dirs = include_dirs
        self.read = functools.cache(_read)

    def scan(self, path: str) -> Source:
        includes: set[str] = set()
        torch_headers, macros, seen, standalone = [], set(), {path}, False
        configures_headers = False

        def walk(current: str, is_certain: bool) -> None:
            nonlocal standalone, configures_headers
            for name, rest, conditional in self.read(current).directives:
                own = current == path
                if name in ("define", "undef"):
                    macro = re.split(r"\W", rest)[0]
                    macros.update([macro] * own)
                    configures_headers |= own or macro.startswith(
                        ("TORCH_", "AT_", "C10_", "NDEBUG", "_GLIBCXX")
                    )
                standalone |= (
                    own and name == "pragma" and not rest.startswith(("once", "omp", "unroll"))
                )
                if name != "include" or not (match := re.match(r'[<"]([^>"]+)', rest)):
                    continue
                includes.add(header := match[1])
                found = self._resolve(header, current)
                standalone |= configures_headers and (own or not found)
                if found and found not in seen:
                    seen.add(found)
                    walk(found, is_certain and not conditional)
                elif not found and header.startswith(_TORCH) and is_certain and not conditional:
                    torch_headers.append(header)

        walk(path, True)
        code = self.read(path).code
        declarations = list(_declarations(code))
        everything = " ".join(self.read(each).code for each in seen)
        return Source(
            includes=frozenset(includes),
            torch_headers=tuple(dict.fromkeys(torch_headers)),
            macros=frozenset(macros),
            usings=frozenset(re.findall(r"\busing\s+((?:namespace\s+)?[\w:]+)\s*;", everything)),
            declared=frozenset(name for name, _ in declarations),
            internal=frozenset(name for name, is_internal in declarations if is_internal),
            words=frozenset(re.findall(r"\w+", code)),
            standalone=standalone,
        )

    def _resolve(self, header: str, includer: str) -> str | None:
        folders = (Path(includer).parent, *self.include_dirs)
        paths = (os.path.normpath(os.path.join(folder, header)) for folder in folders)
        return next(filter(os.path.isfile, paths), None)


def _read(path: str) -> _File:
    text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    text = _NOISE.sub(lambda match: match["kept"] or " ", text)
    found = [(match[1], match[2].strip()) for match in _DIRECTIVE.finditer(text)]
    if [name for name, _ in found[:2]] == ["ifndef", "define"] and not path.endswith(".cpp"):
        found = found[2:-1]  # An include guard.
    directives, depth = [], 0
    for name, rest in found:
        depth += name.startswith("if") - (name == "endif")
        directives.append((name, rest, depth > 0))
    return _File(directives, _DIRECTIVE.sub("", text))


def _declarations(code: str) -> Iterator[tuple[str, bool]]:
    """The unqualified names that are declared in a namespace, and whether they are private."""
    anonymous: list[bool] = []
    statement: list[str] = []
    named, depth = False, 0
    for token in _TOKEN.findall(code):
        if depth:
            depth += (token in "({") - (token in ")}")
            if not depth and token == "}":
                statement, named = [], False
        elif token == "{" and ("namespace" in statement[:2] or statement == ["extern"]):
            anonymous.append(statement[-1] == "namespace")
            statement = []
        elif token == "}":
            anonymous[-1:], statement, named = [], [], False
        elif token in "({;=":
            name = statement[-1] if statement else "::"
            plain = name[0] != ":" and name not in _NO_NAMES and len(statement) > 1
            if plain and not named and "namespace" not in statement:
                yield name, any(anonymous) or bool({"static", "constexpr"} & set(statement))
            named, depth = name not in _NO_NAMES, int(token in "({")
            if token == ";":
                statement, named = [], False
        elif token != ")":
            statement.append(token)
