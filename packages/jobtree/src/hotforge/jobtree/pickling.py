"""Turns jobs and results into bytes and back.

Functions and classes that a worker cannot import, such as those of `__main__` or a notebook, are
saved once per run as definitions, and jobs refer to them by name. That keeps jobs small, and lets
a script that was corrected resume with its new code.
"""

import io
import pickle
import sys
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any

import cloudpickle

from hotforge.core.errors import HotforgeError, UsageError
from hotforge.jobtree.context import Context, Promise
from hotforge.jobtree.protocol import Packed

Saved = tuple[Sequence[str], bytes]
"""The names of some definitions, and their pickle."""

_loading: ContextVar[tuple["Codec", Mapping[int, Any], int]] = ContextVar("loading")


# Stored pickles name these two functions.
def _defined(name: str) -> object:
    return _loading.get()[0].definition(name)


def _promised(position: int) -> object:
    _, values, base = _loading.get()
    return values[base + position]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO, special: Callable[[Any], Any]) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self.special = special

    def reducer_override(self, obj: object) -> Any:
        return self.special(obj) or super().reducer_override(obj)


def _dump(value: object, special: Callable[[Any], Any]) -> bytes:
    stream = io.BytesIO()
    try:
        _Pickler(stream, special).dump(value)
    except HotforgeError:
        raise
    except Exception as error:
        raise UsageError(
            f"a job or its result cannot be saved: {error}",
            "use plain data; open files, locks and connections inside the job that needs them",
        ) from error
    return stream.getvalue()


class Codec:
    def __init__(self, saved: Sequence[Saved] = ()) -> None:
        """`saved` holds the stored definitions, newest first."""
        self.saved = saved
        self.objects: dict[str, object] = {}
        self.names: dict[int, str] = {}

    def define(self, root: object) -> Saved:
        """Save all that `root` leads to in modules that a worker cannot import."""
        by_value, found = {"__main__": True}, dict[str, object]()

        def notice(obj: object) -> None:
            if not isinstance(obj, type | types.FunctionType):
                return
            if not (module := sys.modules.get(name := obj.__module__)):
                return
            if name not in by_value:
                by_value[name] = _is_unimportable(module)
                if by_value[name] and name not in cloudpickle.list_registry_pickle_by_value():
                    cloudpickle.register_pickle_by_value(module)
                    stack.callback(cloudpickle.unregister_pickle_by_value, module)
            if by_value[name] and vars(module).get(own := obj.__qualname__) is obj:
                found[f"{name}:{own}"] = obj

        with ExitStack() as stack:
            _dump(root, notice)
            data = _dump(found, lambda _: None)
        self._register(found)
        return sorted(found), data

    def _register(self, found: Mapping[str, object]) -> None:
        for name, obj in found.items():
            self.names[id(self.objects.setdefault(name, obj))] = name

    def load_definitions(self) -> None:
        for names, _ in self.saved[:1]:
            for name in names:
                self.definition(name)

    def definition(self, name: str) -> object:
        for names, data in self.saved:
            if name in self.objects:
                break
            if name in names:
                self._register(pickle.loads(data))
        return self.objects[name]

    def pack(self, value: object, owner: Context | None = None) -> Packed:
        positions = set()

        def special(obj: object) -> Any:
            if isinstance(obj, Promise) and obj._owner is owner:
                positions.add(obj._position)
                return _promised, (obj._position,)
            name = self.names.get(id(obj))
            return (_defined, (name,)) if name else None

        data = _dump(value, special)
        if owner:  # Now the job that made it can still fail, and so be retried.
            try:
                self._load(data, 0, {position: Promise(owner, position) for position in positions})
            except Exception as error:
                raise UsageError(
                    f"a job or its result is saved but cannot be read back: {error!r}",
                    "use plain data; an exception must pass all its arguments to its base class",
                ) from error
        return Packed(data, tuple(sorted(positions)))

    def unpack(self, data: bytes, base: int, promised: Iterable[tuple[int, bytes, int]]) -> Any:
        values: dict[int, Any] = {}
        for job, result, its_base in promised:
            values[job] = self._load(result, its_base, values)
        return self._load(data, base, values)

    def _load(self, data: bytes, base: int, values: Mapping[int, Any]) -> Any:
        token = _loading.set((self, values, base))
        try:
            return pickle.loads(data)
        finally:
            _loading.reset(token)


def _is_unimportable(module: types.ModuleType) -> bool:
    """Return whether a module came from a file that a new process would not find by name."""
    return str(getattr(module, "__file__", "")).endswith(".py") and not _importable(module.__name__)


def _importable(name: str) -> bool:
    parts, path = name.split("."), None
    for count in range(1, len(parts) + 1):
        specs = (finder.find_spec(".".join(parts[:count]), path) for finder in sys.meta_path)
        try:
            spec = next(filter(None, specs), None)
        except (ImportError, AttributeError, KeyError):
            return False
        if spec is None:
            return False
        path = list(spec.submodule_search_locations or ())
    return True
