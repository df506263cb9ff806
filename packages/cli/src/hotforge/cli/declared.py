"""Tasks whose flags come from a dataclass of settings."""

from collections.abc import Callable, Mapping
from inspect import Parameter, Signature
from typing import Any

import invoke

from hotforge.cli import contract
from hotforge.core import settings
from hotforge.core.errors import UsageError

Flags = Mapping[str, Any]
"""What invoke parsed, by the flags' Python names."""


def task(
    *models: type, switches: Mapping[str, str], name: str | None = None
) -> Callable[[Callable[[Flags], None]], "invoke.Task[Any]"]:
    """Make a task with a flag for each setting, and with further `switches`, given with their help.

    A switch among the settings also gets its opposite, which overrides a saved value.
    """
    helps, defaults, repeatable, own_name = {}, dict[str, object](), [], name
    for model in models:
        for name, declared in settings.declarations(model).items():
            helps[name], defaults[name] = declared.help, None
            if declared.is_repeatable:
                repeatable.append(name)
            if declared.reader is settings.switch:
                helps[_opposite(name)] = f"The opposite of {_flag(name)}."
                defaults[name] = defaults[_opposite(name)] = False
    helps |= switches
    defaults |= dict.fromkeys(switches, False)

    def decorate(function: Callable[[Flags], None]) -> "invoke.Task[Any]":
        def body(_: invoke.Context, **flags: object) -> None:
            function(defaults | flags)

        parameters = [Parameter("_", Parameter.POSITIONAL_ONLY)]
        parameters += [Parameter(n, Parameter.KEYWORD_ONLY, default=d) for n, d in defaults.items()]
        vars(body)["__signature__"] = Signature(parameters)
        body.__name__, body.__doc__ = own_name or function.__name__, function.__doc__
        return contract.task(helps, repeatable)(body)

    return decorate


def values(model: type, flags: Flags, schema: settings.Schema | None = None) -> dict[str, Any]:
    """The model's settings that are set: by flags, or with a `schema` by variables or the file."""
    given, saved = {}, {}
    for name, declared in settings.declarations(model).items():
        value = _switch(name, flags) if declared.reader is settings.switch else flags[name]
        value = None if value == [] else value
        if schema and declared.is_saved:
            saved[name] = value
        elif value is not None:
            given[name] = settings.convert(declared.reader, value, _flag(name))
    if schema:
        (section,) = schema
        given |= settings.resolve(schema, section, saved)
    return given


def _switch(name: str, flags: Flags) -> bool | None:
    if flags[name] and flags[_opposite(name)]:
        cause = f"{_flag(name)} and {_flag(_opposite(name))} contradict each other"
        raise UsageError(cause, "give one of them")
    return bool(flags[name]) if flags[name] or flags[_opposite(name)] else None


def _opposite(name: str) -> str:
    return name.removeprefix("no_") if name.startswith("no_") else f"no_{name}"


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
