"""The ready-made kinds of job: a function call and a command."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, overload

from hotforge.core.errors import UsageError
from hotforge.jobtree.context import Context, Promise
from hotforge.jobtree.context import Job as Job  # Stored pickles look for it here.

T = TypeVar("T", covariant=True)


class Function(Job[T]):
    """Calls `function(context, *args, **kwargs)`."""

    @overload
    def __init__(self, function: "Callable[..., Promise[T]]", /, *args: Any, **kwargs: Any): ...
    @overload
    def __init__(self, function: "Callable[..., T | Promise[T]]", /, *args: Any, **kwargs: Any): ...
    def __init__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        if not callable(function):
            raise UsageError(f"{function!r} is not a function", "write Function(f, x), not f(x)")
        self._function, self._args, self._kwargs = function, args, kwargs

    def run(self, context: Context) -> "T | Promise[T]":
        result: T = self._function(context, *self._args, **self._kwargs)
        return result

    def _name(self) -> str:
        return name_of(self._function)


class Command(Job[str]):
    """Runs a list of arguments, or a line for the shell. Its result is its stdout."""

    def __init__(
        self,
        command: str | Sequence["str | os.PathLike[str]"],
        *,
        cwd: "str | os.PathLike[str] | None" = None,
    ) -> None:
        if not command:
            raise UsageError("the command is empty", "give a line or a list of arguments")
        self._command, self._cwd = command, cwd

    def run(self, context: Context) -> str:
        from dataclasses import replace
        from pathlib import Path

        from hotforge.core import process

        argv = process.shell(self._command) if isinstance(self._command, str) else self._command
        sys.stdout.flush()
        cwd = Path(self._cwd) if self._cwd else None
        finished = process.run(argv, cwd=cwd, log=Path("/proc/self/fd/1"))
        return replace(finished, log=None).check("the command").stdout


def name_of(function: object) -> str:
    function = getattr(function, "func", function)
    return str(getattr(function, "__qualname__", type(function).__qualname__))
