"""Follows a C++ file's includes through the project, without running the preprocessor."""

import functools
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hotforge.npu_build.compiling import declarations
from hotforge.npu_build.compiling.commands import Compilation, macro_name

_COMMENT_OR_LITERAL = re.compile(
    r"""//[^\n]*|/\*.*?\*/|R"([^\s()\\]*)\(.*?\)\1"|(?P<kept>^[ \t]*\#[ \t]*include[ \t]*"""
    r"""(?:"[^"\n]*"|<[^>\n]*>))|"(?:\\.|[^"\\\n])*"|(?<![0-9a-fA-F])'(?:\\.|[^'\\\n])+'""",
    re.DOTALL | re.MULTILINE,
)
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w*)([^\n]*)", re.MULTILINE)
_HARMLESS_PRAGMA = re.compile(
    r"once|omp|unroll|simd|ivdep|warning|message|intrinsic|(end)?region"
    r"|(GCC|clang)\s+(diagnostic|unroll|ivdep|loop)"
)
_NEVER_DEFINED = ("_WIN32", "_WIN64", "_MSC_VER", "__APPLE__")

Conditions = tuple[str, ...]
"""The conditions around something that the scan cannot evaluate. With none, it is certain."""


@dataclass(frozen=True, eq=False)
class File:
    """One of the project's source files or headers."""

    path: str
    items: Sequence[tuple[str, str]]
    """Each directive's name and the rest of its line. Code has the name "code"."""
    guard: str
    """The macro of its include guard, which `items` leaves out."""
    words: frozenset[str]

    @functools.cached_property
    def macros(self) -> frozenset[str]:
        """The macros that it defines or undefines."""
        changes = (rest for name, rest in self.items if name in ("define", "undef"))
        return frozenset(re.split(r"\W", rest)[0] for rest in changes)

    @functools.cached_property
    def macros_with_code(self) -> frozenset[str]:
        """The macros that may expand to declarations, or change their linkage."""
        bodies = (rest for name, rest in self.items if name == "define")
        with_code = (rest for rest in bodies if re.search(r"[;{}]|\b(static|using)\b", rest))
        return frozenset(re.split(r"\W", rest)[0] for rest in with_code)

    @functools.cached_property
    def declared(self) -> list[declarations.Declaration]:
        """What it declares under any condition."""
        return declarations.parse(" ".join(rest for name, rest in self.items if name == "code"))

    @functools.cached_property
    def declaration_words(self) -> frozenset[str]:
        return frozenset(word for each in self.declared for word in each.signature)

    @functools.cached_property
    def may_have_private_state(self) -> bool:
        """Whether each file that includes it may get a variable of its own."""
        unknown = declarations.Kind.UNKNOWN
        return any(each.has_private_state or each.kind == unknown for each in self.declared)

    @functools.cached_property
    def always_declared(self) -> list[declarations.Declaration]:
        """What it declares outside of conditions."""
        code, depth = [], 0
        for name, rest in self.items:
            depth += name.startswith("if") - (name == "endif")
            if name == "code" and not depth:
                code.append(rest)
        return declarations.parse(" ".join(code))


@dataclass
class Source:
    """A source file with everything that it includes."""

    file: File
    files: dict[File, Conditions] = field(default_factory=dict)
    """The file itself and the project's headers that it reaches."""
    external: dict[str, Conditions] = field(default_factory=dict)
    """The headers of torch, Python and the system, by the name that includes them."""
    macros_before: dict[str, frozenset[str]] = field(default_factory=dict)
    """For each external header, the macros that were changed or tested before it."""
    leading: list[str] = field(default_factory=list)
    """The external headers that are certainly included before any code."""
    is_understood: bool = True
    """False after a computed include, or a pragma that changes how later code is compiled."""

    @functools.cached_property
    def macros_with_code(self) -> frozenset[str]:
        return frozenset().union(*(file.macros_with_code for file in self.files))

    @functools.cached_property
    def signatures(self) -> frozenset[tuple[tuple[str, ...], tuple[str, ...]]]:
        """The namespaces and the signature of everything that is certainly declared."""
        certain = (file for file, conditions in self.files.items() if not conditions)
        return frozenset((d.namespaces, d.signature) for f in certain for d in f.always_declared)

    @functools.cached_property
    def words(self) -> frozenset[str]:
        return frozenset().union(*(file.words for file in self.files))


class Scanner:
    def __init__(self, external_dirs: Sequence[str]) -> None:
        self._external_dirs = tuple(os.path.join(folder, "") for folder in external_dirs)
        self._read = functools.cache(_read)
        self._is_file = functools.cache(os.path.isfile)

    def scan(self, compilation: Compilation, *, until_code: bool = False) -> Source:
        """With `until_code`, stop at the first code, which is enough to choose a header."""
        options = list(compilation.options())
        defined = dict.fromkeys(_NEVER_DEFINED, False)
        defined |= {
            macro_name(v): option == "-D" for option, v in options if option in ("-D", "-U")
        }
        include_dirs = [value for option, value in options if option == "-I"]
        quote_dirs = [value for option, value in options if option == "-iquote"]
        source = Source(self._read(os.path.realpath(compilation.path)))
        macros: set[str] = set()
        has_code = False

        def walk(file: File, folder: str, outer: Conditions) -> None:
            nonlocal has_code
            source.files[file] = outer
            branches: list[bool | str] = []
            for name, rest in file.items:
                if until_code and has_code:
                    return
                if name.startswith(("if", "el", "endif")):
                    macros.update(_follow_condition(branches, name, rest, defined))
                    continue
                if False in branches:
                    continue
                conditions = (*outer, *(each for each in branches if isinstance(each, str)))
                if name in ("define", "undef"):
                    macros.add(macro := re.split(r"\W", rest)[0])
                    defined.pop(macro, None)
                elif name == "include" and (match := re.match(r'([<"])([^>"]+)', rest)):
                    nearby = [folder, *quote_dirs] if match[1] == '"' else []
                    include(match[2], [*nearby, *include_dirs], conditions)
                elif name == "code":
                    has_code = True
                elif name not in ("", "error", "warning", "line") and not (
                    name == "pragma" and _HARMLESS_PRAGMA.match(rest)
                ):
                    source.is_understood = False

        def include(name: str, folders: Sequence[str], conditions: Conditions) -> None:
            path = next(filter(self._is_file, (os.path.join(each, name) for each in folders)), None)
            if path and not path.startswith(self._external_dirs):
                header = self._read(os.path.realpath(path))
                if header not in source.files or (source.files[header] and not conditions):
                    walk(header, os.path.dirname(path), conditions)
            elif name not in source.external or (source.external[name] and not conditions):
                source.external[name] = conditions
                source.macros_before[name] = frozenset(macros)
                if source.is_understood and not has_code and not conditions:
                    source.leading.append(name)

        walk(source.file, os.path.dirname(compilation.path), ())
        return source


def _follow_condition(
    branches: list[bool | str], name: str, rest: str, defined: Mapping[str, bool]
) -> list[str]:
    """Update the stack of open conditions. Return the macros that a header might define."""
    value: bool | str = f"{name} {rest}"
    if name in ("ifdef", "ifndef") and rest in defined:
        value = defined[rest] == (name == "ifdef")
    elif name == "if" and rest in ("0", "1"):
        value = rest == "1"
    elif name == "if" and (match := re.fullmatch(r"(!?)\s*defined[\s(]+(\w+)[\s)]*", rest)):
        value = defined[match[2]] != bool(match[1]) if match[2] in defined else value
    if name.startswith("if"):
        branches.append(value)
    elif branches and name == "endif":
        branches.pop()
    elif branches and name == "else" and isinstance(branches[-1], bool):
        branches[-1] = not branches[-1]
    elif branches:
        branches[-1] = f"{branches[-1]}, {value}"
    tested = re.findall(r"\b[A-Za-z]\w*", rest) if isinstance(value, str) else []
    return [word for word in tested if word != "defined" and word not in defined]


def _read(path: str) -> File:
    text = Path(path).read_text(encoding="utf-8-sig", errors="replace").replace("\\\n", "")
    text = _COMMENT_OR_LITERAL.sub(lambda match: match["kept"] or " ", text)
    parts = _DIRECTIVE.split(text)
    items = [("code", parts[0])] if parts[0].strip() else []
    for name, rest, code in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        if (name, rest.strip()) != ("pragma", "once"):
            items.append((name, rest.strip()))
        if code.strip():
            items.append(("code", code))
    guard = _include_guard(items)
    lines = (rest for name, rest in items if name != "include")
    words = frozenset(re.findall(r"\w+", " ".join(lines)))
    return File(path, items[2:-1] if guard else items, guard, words)


def _include_guard(items: Sequence[tuple[str, str]]) -> str:
    if len(items) < 4 or items[0][0] != "ifndef" or items[1] != ("define", items[0][1]):
        return ""
    depth = 1
    for name, _ in items[2:-1]:
        depth += name.startswith("if") - (name == "endif")
        if not depth or (depth == 1 and name.startswith("el")):
            return ""
    return items[0][1]
