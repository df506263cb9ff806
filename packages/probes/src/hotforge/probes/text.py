"""Helpers that parse the output of tools."""

import re


def first(pattern: str, text: str | None) -> str | None:
    """Return the first group of the first match. ^ and $ match at each line."""
    match = re.search(pattern, text, re.MULTILINE) if text else None
    return match[1] if match else None


def version_in(text: str | None) -> str | None:
    return first(r"(\d+(?:\.\d+)+)", text)


def numbers(version: str | None) -> tuple[int, ...]:
    """Return a version's leading numbers: 8.3.RC1 gives (8, 3)."""
    found = []
    for part in (version or "").split("."):
        rest = part.lstrip("0123456789")
        if digits := part[: len(part) - len(rest)][:18]:
            found.append(int(digits))
        if rest or not digits:
            break
    return tuple(found)


def integer(text: str | None) -> int | None:
    try:
        return int(text or "")
    except ValueError:
        return None


def matches(pattern: str | None, text: str) -> str:
    """Return the matches of `pattern`, one to a line, or all of `text` without a pattern."""
    if pattern is None or not text:
        return text
    return "".join(match[0] + "\n" for match in re.finditer(pattern, text, re.MULTILINE))
