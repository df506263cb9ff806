"""Adopting hotforge in a repository."""

from invoke import Context

from hotforge.cli import contract


@contract.task(
    {
        "project": "The project's root folder. Default: this one.",
        "train": "A shell command that does typical work. Repeatable. Default: one that it finds.",
        "eval": "The shell command to compare on.",
        "build": "A shell command that builds the project, if it has no known build system.",
        "workflow": "Also write a GitHub Actions workflow that guards the gain with --min-speedup.",
        "dry_run": "Print the settings and write nothing.",
        "json": contract.JSON_HELP,
    },
    ("train",),
)
def init(
    _: Context,
    project: str = ".",
    train: list[str] | None = None,
    eval: str | None = None,
    build: str | None = None,
    dry_run: bool = False,
    json: bool = False,
    workflow: bool = False,
) -> None:
    """Look at a project and write its settings, so that a bare pgo.build works."""
    with contract.running(json) as output:
        from pathlib import Path

        from hotforge.core import settings_writing
        from hotforge.pgo.internal_api import starter
        from hotforge.pgo.internal_api import workflow as workflows

        folder = Path(project).expanduser().resolve()
        found = starter.settings_for(folder, train or (), eval, build)
        job = workflows.write(folder, dry_run=dry_run) if workflow else None
        path, text = settings_writing.add(folder, "pgo", found.values, found.remarks, dry_run)
        document = {"path": path, "system": found.system, "settings": found.values}
        done = f"would write to {path}" if dry_run else f"wrote to {path}; now run pgo.build there"
        offer = f"the workflow is {job}" if job else "--workflow adds a CI job that guards the gain"
        output.result(document | {"workflow": job}, f"{text}\n{done}\n{offer}")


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
