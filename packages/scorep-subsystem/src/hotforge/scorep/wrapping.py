"""Makes a decorator of a context manager, for functions, generators and coroutines alike."""

import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any


def wrap(function: Any, context: Callable[[], AbstractContextManager[object]]) -> Any:
    """Return a function that runs `function` inside a new `context()`."""

    def plain(*args: Any, **kwargs: Any) -> Any:
        with context():
            return function(*args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Any:
        with context():
            return (yield from function(*args, **kwargs))

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with context():
            return await function(*args, **kwargs)

    if inspect.isgeneratorfunction(function):
        return functools.update_wrapper(generator, function)
    if inspect.iscoroutinefunction(function):
        return functools.update_wrapper(coroutine, function)
    return functools.update_wrapper(plain, function)
