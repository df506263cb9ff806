"""The names of functions' regions, all of the form MODULE:FUNCTION."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any


def _module(namespace: dict[str, Any]) -> str:
    name = namespace.get("__name__")
    if name == "__mp_main__":  # What multiprocessing calls the main module in a spawned child.
        return "__main__"
    return name if isinstance(name, str) else ""


def qualified(code: CodeType, namespace: dict[str, Any]) -> str:
    """Return a name such as `json.encoder:JSONEncoder.encode`."""
    module = _module(namespace)
    if module != "__main__":  # Some modules give themselves another __name__.
        module = getattr(namespace.get("__spec__"), "name", module)
    return f"{module or '<unknown>'}:{code.co_qualname}"


def as_in_bindings(code: CodeType, namespace: dict[str, Any], self_type: type | None) -> str:
    """Return the name that Score-P's bindings give, such as `json.encoder.JSONEncoder:encode`.

    The class is that of the variable `self` in the function's first call.
    """
    module = _module(namespace)
    if module and self_type is not None:
        module += f".{self_type.__name__}"
    return f"{module or 'unknown'}:{code.co_name}"


def of_c_function(function: Any) -> str:
    """Return a name such as `zlib:compress`, or `numpy:ndarray.sort` for a method."""
    name, owner = function.__name__, getattr(function, "__objclass__", None)
    if owner is None and not function.__module__:
        owner = _defining_class(function.__self__, name)
    if owner is not None:
        return f"{getattr(owner, '__module__', 'builtins')}:{owner.__qualname__}.{name}"
    return f"{function.__module__ or 'builtins'}:{function.__qualname__}"


def _defining_class(receiver: object, name: str) -> type | None:
    """A bound method's own name has the receiver's class, which may be one of many subclasses."""
    classes = type(receiver).__mro__
    if issubclass(type(receiver), type):
        classes = (*receiver.__mro__, *classes)  # type: ignore[attr-defined]
    for each in classes:
        attribute = vars(each).get(name)
        if hasattr(type(attribute), "__objclass__") or type(attribute) is type(len):
            return each
    return None
