"""The errors that users see. Each one knows its exit status."""

import sys
from collections.abc import Iterable, Mapping

from hotforge.core.credentials import without_credentials

MAKE_ROOM = "make room on the disk (cache.prune can help), and run it again"


class HotforgeError(Exception):
    """The work failed. `cause` says why and `fix` says what to do about it."""

    exit_status = 1

    def __init__(self, cause: str, fix: str = "") -> None:
        self.cause = without_credentials(cause)
        self.fix = without_credentials(fix)
        super().__init__(self.cause, self.fix)

    def __str__(self) -> str:
        return f"{self.cause}\nFix: {self.fix}" if self.fix else self.cause


class UsageError(HotforgeError):
    """An argument or a setting is wrong."""

    exit_status = 2


class MissingError(HotforgeError):
    """The machine lacks something."""

    exit_status = 3


class CommandError(HotforgeError):
    """A command could not start, failed or ran out of time."""


class DiskFullError(CommandError):
    """A command failed for lack of room, which no other way of doing the work would cure."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The fix for a misspelt name."""
    import difflib

    names = sorted(known)
    if close := difflib.get_close_matches(word, names):
        return f"did you mean {' or '.join(close)}?"
    return f"use one of: {', '.join(names)}"


def lacking_programs(packages: Mapping[str, str]) -> list[MissingError]:
    """`packages` holds each program with its Debian package."""
    import shutil

    return [
        MissingError(f"there is no {name}", f"install it (Debian: apt install {package})")
        for name, package in packages.items()
        if not shutil.which(name)
    ]


class collect_missing:
    """Keeps a block's `MissingError` for `raise_missing`. Not by contextlib, for a quick start."""

    def __init__(self, missing: list[MissingError]) -> None:
        self.missing = missing

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        if isinstance(error, MissingError):
            self.missing.append(error)
        return isinstance(error, MissingError)


def raise_missing(missing: Iterable[MissingError]) -> None:
    """Report everything that the machine lacks in one error, if it lacks anything."""
    if errors := list(missing):
        raise MissingError(
            "\n".join(error.cause for error in errors),
            "; ".join(dict.fromkeys(error.fix for error in errors if error.fix)),
        )


def require_linux() -> None:
    if not sys.platform.startswith("linux"):
        raise MissingError(
            f"hotforge needs Linux, and this is {sys.platform}",
            "run it in a Linux container, a virtual machine or WSL",
        )
