"""What a measured program can say about itself."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    from hotforge.scorep.measurement import Measurement

    F = TypeVar("F", bound=Callable[..., Any])

current: Measurement | None = None


class region:
    """A named part of the program: `with region("solve"):`, or `@region("solve")`."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError('a region needs a name: write region("name")')
        self._name = name

    def __enter__(self) -> None:
        if current:
            caller = sys._getframe(1)
            where = caller.f_code.co_filename, caller.f_lineno
            current.native.enter(current.user_region(self._name, *where))

    def __exit__(self, *_: object) -> None:
        if current:
            current.native.leave(current.user_region(self._name, "", 0))

    def __call__(self, function: F) -> F:
        if not current:
            return function
        import functools
        import inspect

        def plain(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Any:
            with self:
                return (yield from function(*args, **kwargs))

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        wrapper: Any = plain
        if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
            wrapper = generator if inspect.isgeneratorfunction(function) else coroutine
        if wrapper is not plain:
            current.silent_codes.add(wrapper.__code__)
        wrapped: F = functools.update_wrapper(wrapper, function)  # type: ignore[assignment]
        return wrapped


def parameter(name: str, value: int | str) -> None:
    """Attach a value to the present region. What is no 64-bit integer is recorded as text."""
    if current:
        current.parameter(name, value)


def enable() -> None:
    if current:
        current.native.enable(True)


def disable() -> None:
    """Record no call that starts from now on, in any thread. Open regions still end."""
    if current:
        current.native.enable(False)


def is_measuring() -> bool:
    return current is not None
