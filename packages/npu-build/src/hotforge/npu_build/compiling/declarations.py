"""Finds what C++ code declares at namespace scope. What it cannot read is marked as unknown."""

import enum
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_TOKEN = re.compile(r"(?:::\s*)?[A-Za-z_]\w*|\d[\w.']*|->|\S")
_CLOSING = {"(": ")", "{": "}", "[": "]"}
_CLASS_KEYS = ("class", "struct", "union", "enum")
_SPECIFIERS = ("decltype", "alignas", "__attribute__", "__declspec", "noexcept")
_BUILT_IN_TYPES = ("int", "long", "short", "char", "double", "float", "bool", "unsigned", "signed")
_DECLARE_NOTHING = re.compile(r"static_assert|PYBIND11_MODULE|(STABLE_)?TORCH_LIBRARY\w*")


class Kind(enum.Enum):
    FUNCTION = enum.auto()
    CLASS = enum.auto()
    OTHER = enum.auto()
    USING_DIRECTIVE = enum.auto()
    IMPLICIT = enum.auto()
    """An operator or a specialisation, which code can use without naming it."""
    UNKNOWN = enum.auto()


@dataclass(frozen=True)
class Declaration:
    kind: Kind
    name: str
    namespaces: tuple[str, ...]
    """From the outermost. An anonymous one is ""."""
    signature: tuple[str, ...]
    """The tokens that make two declarations the same: no body and no names of parameters."""
    has_private_state: bool = False
    """Whether each file that includes this gets a variable of its own."""


def parse(code: str) -> list[Declaration]:
    """`code` has no comments, literals or directives."""
    try:
        return list(_in_namespace(_nest(code), ()))
    except (ValueError, IndexError, RecursionError):
        return [Declaration(Kind.UNKNOWN, "", (), ())]


class _Brackets(str):
    """An opening bracket, which holds the tokens up to its closing one."""

    tokens: list[str]


def _inside(token: str) -> list[str]:
    return token.tokens if isinstance(token, _Brackets) else []


def _flat(tokens: Sequence[str]) -> Iterator[str]:
    for token in tokens:
        yield str(token)
        yield from _flat(_inside(token))


def _nest(code: str) -> list[str]:
    top: list[str] = []
    open_brackets: list[_Brackets] = []
    for token in _TOKEN.findall(code):
        current = open_brackets[-1].tokens if open_brackets else top
        if token in _CLOSING:
            brackets = _Brackets(token)
            brackets.tokens = []
            current.append(brackets)
            open_brackets.append(brackets)
        elif token in _CLOSING.values():
            if _CLOSING[open_brackets.pop()] != token:
                raise ValueError("the brackets do not match")
        else:
            current.append("".join(token.split()))
    if open_brackets:
        raise ValueError("a bracket is not closed")
    return top


def _in_namespace(tokens: Sequence[str], namespaces: tuple[str, ...]) -> Iterator[Declaration]:
    statement: list[str] = []
    for index, token in enumerate(tokens):
        if token == "{" and "namespace" in statement[:2]:
            names = [each.lstrip(":") for each in statement if each not in ("inline", "namespace")]
            yield from _in_namespace(_inside(token), (*namespaces, *(names or [""])))
            statement = []
        elif token == "{" and statement == ["extern"]:
            yield from _in_namespace(_inside(token), namespaces)
            statement = []
        elif token == ";":
            yield from _in_statement(statement, namespaces)
            statement = []
        else:
            statement.append(token)
            following = tokens[index + 1] if index + 1 < len(tokens) else ""
            if token == "{" and following not in (",", "{") and _is_function(statement):
                yield from _in_statement(statement, namespaces)
                statement = []
    yield from _in_statement(statement, namespaces)


def _outside_angles(tokens: Sequence[str]) -> list[str]:
    """Drop attributes, and the contents of angle brackets up to any initialiser."""
    kept: list[str] = []
    depth = 0
    for index, token in enumerate(tokens):
        previous = tokens[index - 1] if index else ""
        if not depth and token in ("=", "operator", "::operator"):
            return [*kept, *tokens[index:]]
        depth -= token == ">" and depth > 0
        is_attribute = token == "[" and _inside(token)[:1] == ["["]
        if not (depth or is_attribute or token in _SPECIFIERS or previous in _SPECIFIERS[:-1]):
            kept.append(token)
        depth += token == "<"
    return kept


def _is_function(statement: Sequence[str]) -> bool:
    tokens = _outside_angles(statement)
    if "operator" in tokens or "::operator" in tokens:
        return True
    return next((token for token in tokens if token in ("(", "=", "{")), "") == "("


def _in_statement(statement: list[str], namespaces: tuple[str, ...]) -> Iterator[Declaration]:
    tokens = _outside_angles(statement)
    while tokens[:3] == ["template", "<", ">"]:
        tokens = tokens[3:]
    if not tokens or _DECLARE_NOTHING.fullmatch(tokens[0]) or "::operator" in tokens:
        return
    kind, names = _classify(tokens)
    if statement[:3] == ["template", "<", ">"] and kind != Kind.UNKNOWN:
        kind, names = Kind.IMPLICIT, names or [""]
    is_private = "static" in tokens or "" in namespaces
    if kind == Kind.FUNCTION and tokens[-1] == "{":
        has_state = is_private and bool({"static", "thread_local"} & {*_flat(tokens[-1:])})
    elif "constexpr" in tokens or tokens[0] in ("using", "typedef"):
        has_state = False
    elif tokens[0] == "const" or tokens[:2] == ["static", "const"]:
        # A constant may still be a pointer that changes, or run code when it is initialised.
        has_state = "*" in tokens or ("(" in tokens and (is_private or kind != Kind.FUNCTION))
    else:
        has_state = is_private
    signature = _signature(statement, kind)
    for name in names:
        yield Declaration(kind, name, namespaces, signature, has_state)


def _classify(tokens: list[str]) -> tuple[Kind, list[str]]:
    """Return the kind of a statement and the names that it declares."""
    if tokens[:2] == ["using", "namespace"]:
        return Kind.USING_DIRECTIVE, [""]
    if "operator" in tokens:
        return Kind.IMPLICIT, ["operator"]
    if tokens[0] == "using" and "=" not in tokens:
        kind = Kind.UNKNOWN if "enum" in tokens or "," in tokens else Kind.OTHER
        return kind, [tokens[-1].lstrip(":")]
    ends = (n for n, token in enumerate(tokens) if token in ("(", "=", "{", "[", ",", ":"))
    end = next(ends, len(tokens))
    head, rest = tokens[:end], tokens[end:]
    if rest[:1] != ["("] and any(key in head for key in _CLASS_KEYS):
        return _classify_class(head, rest)
    if head[-1] == ">":
        return Kind.IMPLICIT, [head[-3].lstrip(":")]
    if rest[:1] == ["("] and _inside(rest[0])[:1] in (["*"], ["&"]):  # A pointer to a function.
        words = [word for word in (head[-1], *_inside(rest[0])) if word not in _BUILT_IN_TYPES]
        return Kind.OTHER, [word for word in words if word.isidentifier() and word != "void"]
    if head[-1].startswith("::") or "~" in head:  # It defines what is declared elsewhere.
        return Kind.OTHER, []
    if len(head) < 2 or (rest[:1] == ["("] and head[-1].isupper()):  # A macro.
        return Kind.UNKNOWN, [""]
    names = [head[-1]]
    if "," in rest:  # Several declarators.
        names += [each for each in rest[rest.index(",") :] if each.isidentifier()]
    return (Kind.FUNCTION if rest[:1] == ["("] else Kind.OTHER), names


def _classify_class(head: list[str], rest: list[str]) -> tuple[Kind, list[str]]:
    start = max(n for n, token in enumerate(head) if token in _CLASS_KEYS) + 1
    names = [token.lstrip(":") for token in head[start:] if token not in ("final", "<", ">")]
    if "{" in rest:
        body = rest.index("{")
        members = _inside(rest[body])
        if head[start - 1] == "enum" or (head[start - 1] == "union" and not names):
            names += filter(str.isidentifier, members)
        names += filter(str.isidentifier, _flat(rest[body + 1 :]))
    return (Kind.IMPLICIT if ">" in head else Kind.CLASS), names


def _signature(statement: Sequence[str], kind: Kind) -> tuple[str, ...]:
    signature: list[str] = []
    for token in statement:
        if token == "{":
            break
        if token == "(" and kind == Kind.FUNCTION:
            signature += ["(", *_parameter_types(_inside(token)), ")"]
        else:
            signature += _flat([token])
    return tuple(signature)


def _parameter_types(tokens: Sequence[str]) -> list[str]:
    parameters: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        depth += (token == "<") - (token == ">")
        if token == "," and not depth:
            parameters.append([])
        else:
            parameters[-1].append(token)
    types: list[str] = []
    for parameter in parameters:
        words = parameter[: parameter.index("=")] if "=" in parameter else parameter
        has_name = len([word for word in words if word not in ("const", *_CLASS_KEYS)]) > 1
        if has_name and words[-1].isidentifier() and words[-1] not in _BUILT_IN_TYPES:
            words = words[:-1]
        types += [*_flat(words), ","]
    return types
