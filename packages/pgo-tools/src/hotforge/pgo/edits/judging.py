"""`pgo.try` from top to bottom: find the edit, build it, compare the behaviour, and race."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from hotforge.core import HotforgeError, UsageError, progress
from hotforge.core.errors import require_linux
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.benchmark.comparison import Compared, Comparison
from hotforge.pgo.checks import behaviour, command
from hotforge.pgo.checks.base import Finding, Reference, Subject
from hotforge.pgo.edits import building, changes
from hotforge.pgo.lines.symbolizing import shortened
from hotforge.pgo.monitor.sampling import HERTZ
from hotforge.pgo.pipeline import last_run
from hotforge.pgo.pipeline.plan import Plan, Work, method_of, tolerances_of
from hotforge.pgo.pipeline.tuning import racing
from hotforge.pgo.settings import TrySettings, VerifySettings
from hotforge.pgo.toolchains import exported_shell
from hotforge.pgo.workloads import time_profile

_MIN_SHARE, _MAX_FUNCTIONS = 0.02, 8
_PROFILED_SECONDS, _MAX_REPEATS = 0.5, 5


@dataclass(frozen=True)
class FunctionChange:
    name: str
    seconds_before: float
    seconds_after: float


@dataclass(frozen=True, kw_only=True)
class EditResult(Compared):
    """What `try_edit` hands back."""

    files: tuple[str, ...]
    """Those that differ from the last run's."""
    recipe: str
    """What both builds were made with, or "plain"."""
    comparison: Comparison | None = None
    """None if the edit changes no object."""
    compiled: tuple[str, ...] = ()
    whole_build: str | None = None
    """Why the project's own build ran, if it did."""
    trained: bool = False
    behaviour: str = ""
    """What was compared."""
    verified: bool = False
    """Whether any output could have shown a wrong result."""
    functions: tuple[FunctionChange, ...] = ()
    """Those whose time changed by more than the samples' noise, the largest change first."""


@exported_shell.undone()
def judge(settings: TrySettings) -> EditResult:
    require_linux()
    folder = Path(settings.source).expanduser().absolute()
    patch = Path(settings.patch).expanduser().absolute() if settings.patch else None
    if not folder.is_dir():
        raise UsageError(
            f"pgo.try needs a folder, and {settings.source} is none", "unpack the source"
        )
    if patch and not patch.is_file():
        raise UsageError(f"there is no patch {patch}", "give --patch a file from `git diff`")
    with last_run.opened(folder) as last:
        last = replace(last, plan=_plan(last.plan, settings))
        winner, work = None if settings.plain else last.winner, last.work
        source = changes.edited_source(last, patch)
        changed = changes.between(last.project.source.tree, source.tree)
        result = EditResult(files=tuple(changed), recipe=str(winner.recipe) if winner else "plain")
        before = winner.artifact if winner else last.plain.built.artifact
        with building.built(last, winner, source, changed) as edited:
            if not (after := edited.artifact) or after.run_key() == before.run_key():
                return replace(result, whole_build=edited.whole_build)
            reference = Reference(before, work.plan.workload, work.plan.method, work.store)
            finding = _same_behaviour(work, reference, after)
            found = racing.compare(work.plan.workload, before, after, work.plan.method, work.store)
            return replace(
                result,
                comparison=found,
                compiled=tuple(edited.compiled),
                whole_build=edited.whole_build,
                trained=edited.was_trained,
                behaviour=finding.detail,
                verified=finding.is_evidence,
                functions=_changed_functions(
                    work, before, after, reference.runs[0].evaluation_seconds
                ),
            )


def _plan(plan: Plan, settings: TrySettings) -> Plan:
    """The last run's, with what the settings change."""
    workload = replace(plan.workload, held_out=settings.eval or plan.workload.held_out, inputs="")
    if not workload.evaluate or not plan.is_timeable:
        raise UsageError("the last run has nothing to time", "give --eval, on the target's machine")
    timing = {name: getattr(settings, name) for name in ("budget", "timeout", "min_speedup")}
    method = method_of(settings) if settings.metric else replace(plan.method, **timing)
    ignored = tolerances_of(VerifySettings(ignore_output=settings.ignore_output)).ignored_lines
    tolerances = replace(plan.tolerances, ignored_lines=(*plan.tolerances.ignored_lines, *ignored))
    return replace(plan, workload=workload, method=method, tolerances=tolerances)


def _same_behaviour(work: Work, reference: Reference, after: Artifact) -> Finding:
    with progress.stage("checks"):
        reference.runs.append(reference.observe(reference.artifact, "plain"))
        subject = Subject(reference, after, work.plan.tolerances)
        try:
            finding, checked = behaviour.check(subject), command.check(subject)
        except behaviour.DifferentOutputError as error:
            cause = f'the edit changes the output ("plain" is the build before it): {error.cause}'
            raise HotforgeError(cause, "correct the edit, or give --ignore-output") from None
    return replace(
        finding, is_evidence=finding.is_evidence or bool(checked and checked.is_evidence)
    )


def _changed_functions(
    work: Work, before: Artifact, after: Artifact, seconds: float
) -> tuple[FunctionChange, ...]:
    """A workload that takes few `seconds` is repeated, for enough samples."""
    repeats, sides = min(math.ceil(_PROFILED_SECONDS / max(seconds, 1e-3)), _MAX_REPEATS), []
    workload = replace(work.plan.workload, train=work.plan.workload.evaluate * repeats)
    for artifact in (before, after):
        profile = time_profile.take(workload, artifact, work.store)
        sides.append(Counter[str]())
        for each in (each for each in profile.shares if each.kind != "waiting"):
            sides[-1][shortened(each.name)] += round(each.share * profile.seconds * HERTZ)
    old, new = sides
    changed = sorted({*old, *new}, key=lambda name: -abs(old[name] - new[name]))
    return tuple(
        FunctionChange(name, old[name] / HERTZ / repeats, new[name] / HERTZ / repeats)
        for name in changed[:_MAX_FUNCTIONS]
        if abs(old[name] - new[name])
        > max(3 * math.sqrt(old[name] + new[name]), _MIN_SHARE * old.total())
    )
