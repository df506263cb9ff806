"""Prints docs/reference.md: every task, flag and setting, from the tasks themselves."""

import inspect
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hotforge import cli
from hotforge.cli.schema import SETTINGS
from hotforge.core.settings import declarations
from hotforge.npu_build import settings as npu_settings
from hotforge.pgo.settings import BackendSettings

_HEAD = """# Tasks and settings

`./forge reference` writes this page from the tasks. Flags that several tasks take are described
once, under [Shared flags](#shared-flags).

Only {configured}
also read [settings](settings.md). Each of their flags is a key under `[pgo]`, apart from {unsaved}.
Their switches, and those of {others}, have opposites:
`--no-tune` for `--tune`, and `--isolation` for `--no-isolation`. The exceptions
are {lone}."""
_TASKS = cli.namespace()
_CONFIGURED = ["pgo.app", "pgo.build", "pgo.compare", "pgo.hotspots", "pgo.instrument", "pgo.try"]
_WITHOUT_FLAG = {
    **{f"pgo.{n.replace('_', '-')}": d.help for n, d in declarations(BackendSettings).items()},
    **npu_settings.HELP,
}


class Flag(NamedTuple):
    name: str
    takes_value: bool
    meaning: str

    @property
    def is_opposite(self) -> bool:
        return self.meaning.startswith("The opposite of --")


def _listed(names: Iterable[str]) -> str:
    *most, last = (f"`{name}`" for name in names)
    return f"{', '.join(most)} and {last}" if most else last


def _flags(task: str) -> list[Flag]:
    found = _TASKS[task]
    parameters = list(inspect.signature(found.body).parameters.values())[1:]
    return [
        Flag(each.name.replace("_", "-"), each.default is not False, found.help[each.name])
        for each in parameters
    ]


def _entry(name: str, meaning: str) -> str:
    return f"- `{name}`: " + meaning.replace("*", "\\*")


def _entries(flags: Iterable[Flag]) -> Iterator[str]:
    yield ""
    for flag in flags:
        yield _entry(f"--{flag.name}{'=VALUE' * flag.takes_value}", flag.meaning)


def _names(flags: dict[str, list[Flag]]) -> set[str]:
    """Those of the tasks that read settings."""
    return {flag.name for task in _CONFIGURED for flag in flags[task] if not flag.is_opposite}


def _head(flags: dict[str, list[Flag]]) -> str:
    opposed = {task: own for task, own in flags.items() if any(f.is_opposite for f in own)}
    lone = {
        f"--{flag.name}"
        for own in opposed.values()
        for flag in own
        if not (flag.takes_value or flag.is_opposite)
        and not any(other.meaning == f"The opposite of --{flag.name}." for other in own)
    }
    return _HEAD.format(
        configured=_listed(_CONFIGURED),
        unsaved=_listed(f"--{name}" for name in sorted(_names(flags) - {*SETTINGS["pgo"]})),
        others=_listed(task for task in opposed if task not in _CONFIGURED),
        lone=_listed(sorted(lone)),
    )


def _shared(users: dict[Flag, list[str]]) -> Iterator[Flag]:
    """Where a name has several meanings, all but the most common one say whose they are."""
    named = set()
    for flag in sorted(users, key=lambda each: (each.name, -len(users[each]))):
        whose = f"For {_listed(users[flag])}: " if flag.name in named else ""
        named.add(flag.name)
        yield flag._replace(meaning=whose + flag.meaning)


def lines() -> Iterator[str]:
    flags = {task: _flags(task) for task in sorted(_TASKS.task_names)}
    users: dict[Flag, list[str]] = {}
    for task, own in flags.items():
        for flag in own:
            if not flag.is_opposite:
                users.setdefault(flag, []).append(task)
    shared = {flag: tasks for flag, tasks in users.items() if len(tasks) > 1}

    yield _head(flags)
    for task, own in flags.items():
        yield f"\n## {task}\n\n{inspect.getdoc(_TASKS[task].body)}"
        if rows := [flag for flag in own if users.get(flag) == [task]]:
            yield from _entries(rows)
        if names := sorted(f"`--{flag.name}`" for flag in own if flag in shared):
            yield f"\n[Shared](#shared-flags): {', '.join(names)}."
    yield "\n## Shared flags"
    yield from _entries(_shared(shared))

    flagged = {f"pgo.{name}" for name in _names(flags)}
    yield "\n## Settings without a flag\n"
    for setting in (f"{section}.{key}" for section, keys in SETTINGS.items() for key in keys):
        if setting not in flagged:
            yield _entry(setting, _WITHOUT_FLAG[setting])


if __name__ == "__main__":
    print("\n".join(lines()))
