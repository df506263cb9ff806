"""Adopting hotforge in a repository."""

from invoke import Context

from hotforge.cli import contract


@contract.task(
    {
        "project": "The project's root folder. Default: this one.",
        "train": "A shell command that does typical work. Repeatable. Default: one that it finds.",
        "eval": "A shell command to compare on. Repeatable.",
        "build": "A shell command that builds the project, if it has no known build system.",
        "workflow": "Also write GitHub Actions jobs that check the profile and train again.",
        "gitlab": "Also write those jobs for GitLab.",
        "system": "wheel, cargo, meson, cmake, autotools or make. Default: detected.",
        "option": "An argument for the build system. Repeatable.",
        "manylinux": "For wheels to publish: a level of glibc such as 2_28, or auto.",
        "python": "A Python to build a wheel for. Repeatable.",
        "dry_run": "Print the settings and write nothing.",
        "json": contract.JSON_HELP,
    },
    ("train", "eval", "option", "python"),
)
def init(
    _: Context,
    project: str = ".",
    train: list[str] | None = None,
    eval: list[str] | None = None,
    build: str | None = None,
    dry_run: bool = False,
    json: bool = False,
    workflow: bool = False,
    gitlab: bool = False,
    system: str | None = None,
    option: list[str] | None = None,
    manylinux: str | None = None,
    python: list[str] | None = None,
) -> None:
    """Look at a project and write its settings, so that a bare pgo.build works.

    Run again, it changes the settings that its flags give.
    """
    with contract.running(json) as output:
        from pathlib import Path

        from hotforge.core import settings, settings_writing
        from hotforge.pgo.internal_api import jobs as workflows
        from hotforge.pgo.internal_api import starter
        from hotforge.pgo.settings import BuildSettings

        folder = Path(project).expanduser().resolve()
        given = BuildSettings(
            train=tuple(train or ()),
            eval=tuple(eval or ()),
            build=build,
            system=system,
            option=(*(option or ()),),
            manylinux=manylinux,
            python=(*(python or ()),),
        )
        services = [name for name, is_on in (("github", workflow), ("gitlab", gitlab)) if is_on]
        path, sections = settings.read_file(folder)
        saved = sections.get("pgo")
        changes = {
            key: value for key, value in vars(given).items() if value != getattr(BuildSettings, key)
        }
        if saved and isinstance(saved, dict) and (not dry_run if changes else services):
            words = {key: str(value) for key, value in (saved | changes).items()}
            kind = starter.system_of(folder, words.get("build"), words.get("system"))
            jobs = workflows.planned(folder, services, kind, words.get("compiler"))
            values, lines = saved | changes, [f"the settings in {path} stay as they are"]
            if changes:
                lines = [settings_writing.update(folder, "pgo", changes)[1], f"changed in {path}"]
        else:
            kind = starter.system_of(folder, build, system)
            jobs = workflows.planned(folder, services, kind, None)
            if saved and not dry_run:  # This raises, and so spares the build that comes next.
                settings_writing.add(folder, "pgo", {}, (), dry_run)
            found = starter.settings_for(folder, given)
            path, text = settings_writing.add(folder, "pgo", found.values, found.remarks, dry_run)
            done = (
                f"would write to {path}" if dry_run else f"wrote to {path}; now run pgo.build there"
            )
            values, lines = found.values, [text, done]
        if not dry_run:
            workflows.write(jobs)
        document = {"path": path, "system": kind.name, "settings": values}
        output.result(
            document | {"workflow": next(iter(jobs), None)},
            "\n".join([*lines, *workflows.next_steps(jobs)]),
        )


@contract.task(
    {
        "since": "Only what the changes since this git ref can affect.",
        "tag": "Only the sessions with this tag. Repeatable.",
        "packages": "The folder that holds a folder for each package. Default: packages.",
        "json": "Add the schema number, which GitHub Actions would take for an axis.",
    },
    ("tag",),
)
def matrix(
    _: Context,
    since: str | None = None,
    tag: list[str] | None = None,
    packages: str = "packages",
    json: bool = False,
) -> None:
    """Print this folder's nox sessions as a JSON matrix for CI."""
    with contract.running(json) as output:
        from json import dumps
        from pathlib import Path

        from hotforge.cli import matrices

        document = {"include": matrices.entries(since, tag or (), Path(packages))}
        output.result(document, dumps(document))
