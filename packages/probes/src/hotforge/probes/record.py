"""A frozen record that costs next to nothing to define.

Importing typing and defining the probes' values as named tuples takes as long as running them.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, ClassVar, Generic, Self, TypeVar, dataclass_transform

    T = TypeVar("T", covariant=True)

    class Parametrised(Generic[T]): ...
else:
    T = object

    def dataclass_transform(**_):
        return lambda cls: cls

    class Parametrised:
        __class_getitem__ = classmethod(lambda cls, _: cls)


@dataclass_transform(frozen_default=True)
class Record:
    """Its fields are the subclass's annotations, as in a dataclass."""

    _fields: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        cls._fields = tuple(cls.__annotations__)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        cls = type(self)
        values = vars(self)
        values.update(zip(cls._fields, args, strict=False))
        for name in cls._fields[len(args) :]:
            if name in kwargs or name in vars(cls):
                values[name] = kwargs.pop(name, vars(cls).get(name))
        if kwargs or len(args) > len(values) or len(values) < len(cls._fields):
            raise TypeError(f"{cls.__name__} takes {', '.join(cls._fields)}")

    def __setattr__(self, name: str, _: object = None) -> None:
        raise AttributeError(f"cannot change {name}: a {type(self).__name__} is frozen")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"

    def _asdict(self) -> dict[str, Any]:
        return dict(vars(self))

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**vars(self) | changes)
