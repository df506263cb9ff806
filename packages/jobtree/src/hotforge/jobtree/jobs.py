"""What can be a job."""

import copy
import math
import os
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, overload

from hotforge.core.errors import UsageError
from hotforge.jobtree.protocol import Needs

if TYPE_CHECKING:
    from hotforge.jobtree.context import Context, Promise

T = TypeVar("T", covariant=True)


class Job(Generic[T]):
    """Subclass it and define `run`. The needs below can be set on the class or by `needing`."""

    cpus: float = 1
    memory: int | None = None
    """Bytes. They are reserved for the job, which is killed if it takes more."""
    time: float | None = None
    """Seconds, after which the job is killed."""
    retries: int | None = None
    """None follows the run's `retries`."""
    memory_growth: float = 2
    """A retry of a job that ran out of memory asks for this many times as much."""

    def run(self, context: "Context") -> "T | Promise[T]":
        raise NotImplementedError(f"{type(self).__name__} has no run method")

    def needing(
        self,
        *,
        cpus: float | None = None,
        memory: int | None = None,
        time: float | None = None,
        retries: int | None = None,
        memory_growth: float | None = None,
    ) -> Self:
        """A copy of this job with other needs."""
        given = {k: v for k, v in locals().items() if k != "self" and v is not None}
        changed = copy.copy(self)
        vars(changed).update(given)
        changed._needs()
        return changed

    def _name(self) -> str:
        """What statistics group the job by."""
        return type(self).__qualname__

    def _needs(self) -> Needs:
        rules = (
            ("cpus", 1e-3, "a number above 0"),
            ("memory", 1, "bytes, such as 2 * 2**30"),
            ("time", 1e-3, "seconds, above 0"),
            ("retries", 0, "a count"),
            ("memory_growth", 1, "a factor of at least 1"),
        )
        for name, least, wanted in rules:
            value = getattr(self, name)
            if value is None and getattr(Job, name) is None:
                continue
            if not isinstance(value, int | float) or not least <= value < math.inf:
                raise UsageError(f"{name} of {self._name()} cannot be {value!r}", f"give {wanted}")
        memory = None if self.memory is None else int(self.memory)
        return Needs(self.cpus, memory, self.time, self.retries, self.memory_growth)


class Function(Job[T]):
    """Calls `function(context, *args, **kwargs)`."""

    @overload
    def __init__(self, function: "Callable[..., Promise[T]]", /, *args: Any, **kwargs: Any): ...
    @overload
    def __init__(self, function: "Callable[..., T | Promise[T]]", /, *args: Any, **kwargs: Any): ...
    def __init__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        if not callable(function):
            raise UsageError(f"{function!r} is no function", "write Function(f, x), not f(x)")
        self._function, self._args, self._kwargs = function, args, kwargs

    def run(self, context: "Context") -> "T | Promise[T]":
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

    def run(self, context: "Context") -> str:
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
