"""The public names, arguments, tasks, flags and settings, a line each."""

import inspect
import pkgutil
import re
from pathlib import Path

import griffe

from hotforge import cli
from hotforge.cli.schema import SETTINGS
from hotforge.probes import registry

ROOT = Path(__file__).parents[2]
_BY_POSITION = (griffe.ParameterKind.positional_only, griffe.ParameterKind.positional_or_keyword)
_BY_NAME = (griffe.ParameterKind.keyword_only, griffe.ParameterKind.positional_or_keyword)
_WITH_GENERATED_SIGNATURES = ("hotforge.pgo.build", "hotforge.pgo.instrument")
_MADE_BY_HOTFORGE = (
    "BuildResult",
    "Candidate",
    "Check",
    "Comparison",
    "Inspection",
    "Publication",
    "SlowerError",
)
_MADE_BY_HOTFORGE += ("Context", "Promise", "Failure", "JobsFailed")


def python_api(folders):
    package = griffe.load("hotforge", search_paths=folders, allow_inspection=False)
    pending = [package]
    while pending:
        module = pending.pop()
        pending += [
            each for each in module.members.values() if not each.is_alias and each.is_module
        ]
        for name in module.exports or ():
            yield from _described(f"{module.path}.{name}", module[str(name)])


def _described(path, thing):
    yield path
    if thing.is_class:
        for name, member in thing.all_members.items():
            if name == "__init__" and thing.name not in _MADE_BY_HOTFORGE:
                yield from _arguments(path, member.parameters)
            elif not name.startswith("_"):
                yield from _described(f"{path}.{name}", member)
    elif path in _WITH_GENERATED_SIGNATURES:
        yield from _arguments(path, _at_run_time(path))
    elif thing.is_function:
        yield from _arguments(path, thing.parameters)


def _at_run_time(path):
    """The parameters that `help` shows, as griffe would give them."""
    for each in inspect.signature(pkgutil.resolve_name(path)).parameters.values():
        default = None if each.default is each.empty else repr(each.default)
        kind = griffe.ParameterKind[each.kind.name.lower()]
        yield griffe.Parameter(each.name, kind=kind, default=default)


def _arguments(path, parameters):
    parameters = [each for each in parameters if each.name not in ("self", "cls")]
    # As one line, so that an argument which becomes required takes that line away.
    yield f"{path} needs only ({', '.join(sorted(each.name for each in parameters if each.required))})"
    for position, each in enumerate(parameters):
        if each.kind in _BY_POSITION:
            yield f"{path}({position}: {each.name})"
        if each.kind in _BY_NAME:
            yield f"{path}({each.name}={each.default or ''})"
        if each.kind not in (*_BY_POSITION, *_BY_NAME):
            yield f"{path}({each.kind.value})"


def tasks():
    for context in (collection := cli.namespace()).to_contexts():
        yield f"task {context.name}"
        for name, parameter in [
            *inspect.signature(collection[context.name].body).parameters.items()
        ][1:]:
            yield f"task {context.name} --{name.replace('_', '-')}{' VALUE' * (parameter.default is not False)}"


def current():
    lines = {*python_api([*ROOT.glob("packages/*/src")]), *tasks()}
    lines |= {f"setting {section}.{key}" for section, keys in SETTINGS.items() for key in keys}
    return lines | {f"probe {name}" for name in registry.select(None)}


def has_step(line, changelog):
    """Whether one item of the changelog names a flag or an argument that went, and its owner.

    A whole task, setting, probe or Python name must be named as `NAME` is gone.
    """
    steps = [" ".join(each.split()) for each in changelog.split("\n- ")]
    name = re.sub(r"^(task|setting|probe) |^hotforge\.", "", line)
    if parts := re.match(r"([\w.-]+)(?: (--[\w-]+)|\((?:\d+: )?(\w+))", name):
        owner, part = f"`{parts[1]}`", re.compile(rf"`{parts[2] or parts[3]}[`= ]")
        return any(owner in step and part.search(step) for step in steps)
    return any(f"`{name.split()[0]}` is gone" in step for step in steps)
