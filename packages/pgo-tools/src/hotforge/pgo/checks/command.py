"""The user's `--check` command passes on the candidate."""

from hotforge.core import CommandError
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.checks.base import Finding, ProjectError, Reference, Subject


class _FailsOnBothError(ProjectError, CommandError):
    """The command fails on the plain build too."""


def check(subject: Subject) -> Finding | None:
    if not (command := subject.plain.workload.check):
        return None
    try:
        was_used = _run(command, subject.artifact, subject.plain)
    except CommandError as error:
        try:
            _run(command, subject.plain.artifact, subject.plain)
        except CommandError:
            fix = f"it fails on the plain build too: {error.fix}"
            raise _FailsOnBothError(error.cause, fix) from None
        raise
    if not was_used:
        problem = "--check passed without using the optimised build"
        return Finding(problem, is_verified=False, warning=problem)
    return Finding(f"{command} passed", is_evidence=True)


def _run(command: str, artifact: Artifact, reference: Reference) -> bool:
    """Returns whether it used the build."""
    workload, store = reference.workload, reference.store
    with (
        store.heavy_work(),
        workload.installed(artifact, store) as build,
        workload.exclusive_use(store),
        build.in_use() as running,
        running.serving(),
    ):
        finished = running.run(command, running.monitor(traces=False), log=store.new_log("check"))
        build.require_success("the check of the optimised build", finished)
        return build.installation.was_used()
