"""Prints docs/reference.md: every task, flag and setting, from the tasks themselves."""

import inspect
from collections.abc import Iterator

from hotforge import cli
from hotforge.cli.schema import SETTINGS
from hotforge.core.settings import declarations
from hotforge.npu_build import settings as npu_settings
from hotforge.pgo.settings import BackendSettings

_HEAD = """# Tasks and settings

`./forge reference` writes this page from the tasks. [Settings](settings.md) says where a setting
can stand."""
_SECTIONS = dict.fromkeys(
    ["pgo.app", "pgo.build", "pgo.compare", "pgo.hotspots", "pgo.instrument"], "pgo"
)
_WITHOUT_FLAG = {
    **{f"pgo.{n.replace('_', '-')}": d.help for n, d in declarations(BackendSettings).items()},
    **npu_settings.HELP,
}


def lines() -> Iterator[str]:
    yield _HEAD
    tasks, flagged = cli.namespace(), set()
    for name in sorted(tasks.task_names):
        task, section = tasks[name], _SECTIONS.get(name, "")
        yield f"\n## {name}\n\n{inspect.getdoc(task.body)}\n"
        yield "| Flag | Meaning |" + " Setting |" * bool(section)
        yield "| --- | --- |" + " --- |" * bool(section)
        for parameter in list(inspect.signature(task.body).parameters.values())[1:]:
            key = parameter.name.replace("_", "-")
            meaning = task.help[parameter.name].replace("*", "\\*")
            flagged.add(setting := f"{section}.{key}")
            cell = f" `{setting}` |" if key in SETTINGS.get(section, ()) else " |" * bool(section)
            yield f"| `--{key}{' VALUE' * (parameter.default is not False)}` | {meaning} |{cell}"
    yield "\n## Settings without a flag\n\n| Setting | Meaning |\n| --- | --- |"
    for setting in (f"{section}.{key}" for section, keys in SETTINGS.items() for key in keys):
        if setting not in flagged:
            yield f"| `{setting}` | {_WITHOUT_FLAG[setting]} |"


if __name__ == "__main__":
    print("\n".join(lines()))
