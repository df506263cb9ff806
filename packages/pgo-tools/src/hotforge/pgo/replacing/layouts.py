"""Reads the project's own structures from preprocessed C or C++.

A header may test for the compiler or its version. Objects of two compilers can then be linked
together only if both have seen the same structures.
"""

import re
from collections.abc import Iterator

from hotforge.pgo.replacing.preprocessing import LINE_MARKER

_TOKEN = re.compile(rb'\w+|"(?:[^"\\\n]|\\.)*"|\'(?:[^\'\\\n]|\\.)*\'|\S')
_OF_NO_SIZE = re.compile(
    rb"_Nullable|_Nonnull|_Null_unspecified|__extension__|_*restrict_*|_*inline_*"
)
_CHANGES_LAYOUT = re.compile(
    rb"_*(packed|aligned|mode|vector_size|scalar_storage_order|ms_struct)_*"
)
_KEYWORDS = {b"struct", b"union", b"class"}
_CLOSING = {b"(": b")", b"{": b"}"}

Node = bytes | tuple[bytes, "list[Node]"]
"""A token, or a bracket with what it encloses."""


def own_lines(text: bytes) -> bytes:
    """The text that comes from no system header."""
    _, *parts = LINE_MARKER.split(text)
    rows = list(zip(parts[::3], parts[1::3], parts[2::3], strict=True))
    # gcc also marks the use of a system header's macro, so only the entry to a file counts.
    system = {name for name, flags, _ in rows if flags.split()[:2] == [b"1", b"3"]}
    return b"".join(lines for name, _, lines in rows if name not in system and name[:1] != b"<")


def types(text: bytes) -> set[bytes]:
    """Each structure, union and class, without the code of its functions."""
    code = re.sub(rb"(?m)^\s*#(?!\s*pragma\s+pack).*", b"", own_lines(text))
    tokens = (each for each in _TOKEN.findall(code) if not _OF_NO_SIZE.fullmatch(each))
    return set(_definitions(_tree(tokens)))


def _tree(tokens: Iterator[bytes]) -> list[Node]:
    levels: list[tuple[bytes, list[Node]]] = [(b"", [])]
    for token in tokens:
        if token in _CLOSING:
            levels.append((token, []))
        elif token == _CLOSING.get(levels[-1][0]):
            group, nodes = levels.pop(), levels[-1][1]
            if nodes[-1:] == [b"__attribute__"]:
                nodes[-1:] = [b"".join(_flat([group]))] * any(
                    map(_CHANGES_LAYOUT.match, _flat([group]))
                )
            else:
                nodes.append(group)
        else:
            levels[-1][1].append(token)
    return levels[0][1]


def _definitions(nodes: list[Node]) -> Iterator[bytes]:
    statement, is_type = list[Node](), False
    for node in nodes:
        if isinstance(node, tuple) and node[0] == b"{":
            is_type = _starts_type(statement)
            if statement[:1] == [b"extern"] or b"namespace" in statement:
                yield from _definitions(node[1])
        statement.append(node)
        if node == b";" and is_type:
            yield b" ".join(_flat(statement))
        if node == b";" or (isinstance(node, tuple) and node[0] == b"{" and not is_type):
            statement, is_type = [], False


def _starts_type(before: list[Node]) -> bool:
    """Whether a brace after these opens a type, and not a function or an initialiser."""
    is_plain = all(isinstance(each, bytes) and each != b"=" for each in before)
    return is_plain and any(each in _KEYWORDS for each in before if isinstance(each, bytes))


def _flat(nodes: list[Node]) -> Iterator[bytes]:
    start = 0
    for number, node in enumerate(nodes):
        if isinstance(node, bytes):
            yield node
        elif node[0] == b"(" or _starts_type(nodes[start:number]) or b"enum" in nodes[start:number]:
            yield from (node[0], *_flat(node[1]), _CLOSING[node[0]])
        if node == b";" or (isinstance(node, tuple) and node[0] == b"{"):
            start = number + 1
