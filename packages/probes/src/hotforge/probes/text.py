"""Small readers of what tools print."""

import re


def first(pattern: str, text: str | None) -> str | None:
    """The first group of the first match. ^ and $ match at each line."""
    match = re.search(pattern, text or "", re.MULTILINE)
    return match[1] if match else None


def version_in(text: str | None) -> str | None:
    return first(r"(\d+(?:\.\d+)+)", text)


def numbers(version: str | None) -> tuple[int, ...]:
    """8.3.RC1 gives (8, 3)."""
    leading = first(r"\A(\d{1,18}(?:\.\d{1,18})*)", version)
    return tuple(map(int, leading.split("."))) if leading else ()


def integer(text: str | None) -> int | None:
    try:
        return int(text or "")
    except ValueError:
        return None


def kept(pattern: str | None, text: str) -> str:
    """Only what matches, one match to a line."""
    if pattern is None:
        return text
    return "".join(match[0] + "\n" for match in re.finditer(pattern, text, re.MULTILINE))
