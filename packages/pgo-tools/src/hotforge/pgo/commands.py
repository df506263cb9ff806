"""Runs the user's commands on a build."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from hotforge.core import HotforgeError, cache, locks, process, progress
from hotforge.pgo import installation
from hotforge.pgo.artifacts import Artifact
from hotforge.pgo.building import Project
from hotforge.pgo.comparison import Method, fix_for
from hotforge.pgo.installation import Installation
from hotforge.pgo.plan import Plan

_NOT_FOUND = 127
"""The shell's exit status when there is no such program."""


def run(
    project: Project, what: str, lines: Sequence[str], env: Mapping[str, str], log: Path
) -> str:
    """Returns their stderr. Candidates take turns, since the commands may write to their folder."""
    plan, errors = project.plan, ""
    lock = project.store.root / "locks" / f"commands-{cache.key(project.run)}"
    with locks.exclusive(lock, ""):
        for line in lines:
            finished = process.run(
                process.shell(line), cwd=plan.cwd, env=env, timeout=plan.method.timeout, log=log
            )
            lacks_program = finished.status == _NOT_FOUND and plan.system != "wheel"
            fix = how_to_reach(plan) if lacks_program else fix_for(finished)
            errors += finished.check(what, fix).stderr
    return errors


def how_to_reach(plan: Plan) -> str:
    if plan.system == "wheel":
        return "start Python as plain `python`, import the package, and switch off any fallback"
    return "call the program by its bare name, which is first on PATH, or under $HOTFORGE_TREE"


def check(project: Project, artifact: Artifact) -> list[str]:
    """Returns notes."""
    plan, store = project.plan, project.store
    if not plan.request.check:
        return []
    with (
        store.heavy_work(),
        progress.stage("check"),
        installation.installed(artifact, plan, store) as build,
    ):
        what, log = "the check of the optimised build", store.new_log("check")
        run(project, what, [plan.request.check], build.environment(), log)
        return [] if build.was_used() else ["--check passed without using the optimised build"]


def measure(plan: Plan, method: Method, name: str, build: Installation) -> float:
    what = f"the comparison's run on the {name} build"
    value = method.measure(what, plan.evaluate, plan.cwd, build.environment())
    if not build.was_used():
        verb = "import" if plan.system == "wheel" else "run"
        raise HotforgeError(
            f"{what} did not {verb} it, so it measures something else:\n  "
            + "; ".join(plan.evaluate),
            f"in --eval, {how_to_reach(plan)}",
        )
    return value
