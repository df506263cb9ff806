"""Profile-guided builds."""

import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from typing import TYPE_CHECKING

from hotforge import pgo
from hotforge.cli import contract, declared
from hotforge.cli.declared import Flags
from hotforge.cli.engines import choose_engine
from hotforge.core.errors import HotforgeError
from hotforge.pgo.settings import (
    SCHEMA,
    AppSettings,
    BuildSettings,
    CompareSettings,
    EngineSettings,
    ExportSettings,
    HotspotSettings,
    InstrumentSettings,
    LlvmSettings,
    TrySettings,
)

if TYPE_CHECKING:
    from hotforge.pgo import BuildResult, Check, Comparison, Hotspots
    from hotforge.pgo.internal_api import Remedy

_JSON = {"json": contract.JSON_HELP}
_MIN_SHOWN_SHARE, _MAX_SHOWN_FUNCTIONS = 0.005, 10
_RAISE_BUDGET = "find what slowed it, or raise --budget for a narrower interval"


@declared.task(
    BuildSettings,
    EngineSettings,
    switches={"dry_run": "Print the stages that would run, and build nothing.", **_JSON},
)
def build(flags: Flags) -> None:
    """Build a faster wheel or program, and prove that it is faster and behaves the same."""
    with contract.running(flags["json"]) as output, ExitStack() as stack:
        from hotforge.pgo.internal_api import project

        settings = BuildSettings(**declared.values(BuildSettings, flags, SCHEMA))
        where = EngineSettings(**declared.values(EngineSettings, flags, SCHEMA))
        if flags["dry_run"]:
            plan = project.describe(settings)
            lines = [f"{name + ':':10}{value}" for name, value in plan.facts.items()]
            lines += [
                f"{n}. {name}: {what}" for n, (name, what) in enumerate(plan.stages.items(), 1)
            ]
            lines += [f"note: {note}" for note in plan.notes]
            output.result(
                plan.facts | {"stages": plan.stages, "notes": plan.notes}, "\n".join(lines)
            )
            return
        engine = choose_engine(stack, where.engine, where.workers, where.partition, where.scheduler)
        try:
            output.result(*_built(project.build(settings, engine)))
        except pgo.SlowerError as slower:
            output.result(*_built(slower.result))
            raise


@declared.task(InstrumentSettings, switches=_JSON)
def instrument(flags: Flags) -> None:
    """Make a build that counts what it runs, to train in service, by hand or on another machine."""
    with contract.running(flags["json"]) as output:
        from hotforge.pgo.internal_api import instrumenting

        settings = InstrumentSettings(**declared.values(InstrumentSettings, flags, SCHEMA))
        result = instrumenting.instrument(settings)
        lines = [
            f"Wrote {result.artifact}, with {result.compiler}. It is slower than a plain build.",
            "Run it with HOTFORGE_COUNTS set to a folder, and give that to pgo.build --counts.",
        ]
        output.result(asdict(result), "\n".join(lines))


@declared.task(HotspotSettings, switches=_JSON)
def hotspots(flags: Flags) -> None:
    """Build plainly, run the training, and show the lines that take its time."""
    with contract.running(flags["json"]) as output:
        from hotforge.pgo.internal_api import by_part, project

        found = project.find_hotspots(
            HotspotSettings(**declared.values(HotspotSettings, flags, SCHEMA))
        )
        lines = [f"Where {found.seconds:.2f} s of training go:"]
        for part in by_part(found.shares):
            if part.share >= _MIN_SHOWN_SHARE:
                lines.append(f"{part.share:7.1%}  {part.kind:12}{part.name}")
                own = [
                    e for e in found.shares if e.kind == part.kind == "own" and e.file == part.name
                ]
                lines += [
                    f"{'':21}{each.share:6.1%}  {each.name}"
                    for each in own[:_MAX_SHOWN_FUNCTIONS]
                    if each.share >= _MIN_SHOWN_SHARE
                ]
        lines += [*found.advice, *_by_line(found)]
        lines += [f"report:  {found.report}", f"profile: {found.samples}"]
        output.result(asdict(found), "\n".join(lines))


def _by_line(found: "Hotspots") -> list[str]:
    lines = ["", "Hot lines:"] * bool(found.lines)
    for each in found.lines[:_MAX_SHOWN_FUNCTIONS]:
        place = f"{each.path}:{each.line}" if each.path else each.function
        runs = f"{each.runs:,} runs" if each.runs else ""
        lines.append(f"{each.share:7.1%} {runs:>17}  {place}  {each.text[:60]}".rstrip())
    for binary in dict.fromkeys(each.binary for each in found.calls if each.kind == "python"):
        calls = [each for each in found.calls if (each.kind, each.binary) == ("python", binary)]
        costliest = ", ".join(f"{each.name} {each.share:.1%}" for each in calls[:5])
        lines.append(f"The costliest calls into Python from {binary}: {costliest}")
    if found.findings:
        lines += [
            "",
            "What to try" + " (with simulated events)" * (found.events == "simulated") + ":",
        ]
    return lines + [f"{n:2}. {each}" for n, each in enumerate(found.findings, 1)]


@declared.task(TrySettings, switches=_JSON, name="try")
def try_edit(flags: Flags) -> None:
    """Tell whether an edit since the last run makes the program faster, and keeps its output."""
    with contract.running(flags["json"]) as output:
        from hotforge.pgo.internal_api import UNVERIFIED, judging, shortfall, worsened

        settings = TrySettings(**declared.values(TrySettings, flags, SCHEMA))
        result = judging.judge(settings)
        unchanged = "The edit changes no object" if result.files else "Nothing has been edited"
        lines = [f"{unchanged}, so there is nothing to compare."]
        if found := result.comparison:
            lines = _compared(found)
            lines[0] += "" if result.verified else UNVERIFIED
            how = f"Compiled {', '.join(result.compiled[:5])}" + " and more" * bool(
                result.compiled[5:]
            )
            how = (
                f"Built the whole project, since {result.whole_build}"
                if result.whole_build
                else how
            )
            lines += [
                f"{how}{', and trained again' * result.trained}.",
                f"Behaviour: {result.behaviour}",
            ]
            lines += [
                f"{e.seconds_before * 1e3:9.1f} ms to {e.seconds_after * 1e3:7.1f} ms  {e.name}"
                for e in result.functions
            ]
        verdict = {name: getattr(result, name) for name in ("verdict", "speedup", "interval")}
        output.result(verdict | asdict(result), "\n".join(lines))
        if problem := found and worsened(found):
            raise HotforgeError(*problem)
        if cause := shortfall(found, settings.min_speedup):
            raise HotforgeError(cause, _RAISE_BUDGET)


@declared.task(AppSettings, switches=_JSON)
def app(flags: Flags) -> None:
    """Build faster wheels of the native packages in which a Python application spends its time."""
    with contract.running(flags["json"]) as output:
        from hotforge.pgo.internal_api import application, shortfall

        settings = AppSettings(**declared.values(AppSettings, flags, SCHEMA))
        result = application.optimise(settings)
        found = result.comparison
        lines = (
            _compared(found) if found else ["No package got faster, so nothing is to be changed."]
        )
        lines += [f"{p.share:7.1%}  {p.name} {p.version}: {p.detail}" for p in result.packages]
        if found:
            lines.append(f"Install with: {result.install_command}")
        verdict = {
            name: found and getattr(found, name) for name in ("verdict", "speedup", "interval")
        }
        output.result(verdict | asdict(result), "\n".join(lines))
        if cause := shortfall(found, settings.min_speedup):
            raise HotforgeError(cause, _RAISE_BUDGET)


@declared.task(ExportSettings, switches=_JSON)
def export(flags: Flags) -> None:
    """Write files to commit, with which the project's own build keeps the gain without hotforge."""
    with contract.running(flags["json"]) as output:
        from hotforge.pgo.internal_api import exporting

        result = exporting.export(ExportSettings(**declared.values(ExportSettings, flags)))
        lines = [f"Wrote {result.folder}, for {result.compiler}. Build with one of:"]
        lines += [f"  {command}" for command in result.commands]
        lines += [f"Not carried: {each}" for each in result.not_carried]
        if result.applied_share is not None:
            lines.append(f"A build with these files used {result.applied_share:.1%} of the counts.")
        output.result(asdict(result), "\n".join(lines))


@declared.task(CompareSettings, switches=_JSON)
def compare(flags: Flags) -> None:
    """Tell which of two commands is faster, with a confidence interval."""
    with contract.running(flags["json"]) as output:
        from hotforge.pgo.internal_api import shortfall, worsened

        settings = CompareSettings(**declared.values(CompareSettings, flags, SCHEMA))
        found = pgo.compare(**asdict(settings))
        output.result(asdict(found), "\n".join(_compared(found)))
        if problem := worsened(found):
            raise HotforgeError(*problem)
        if cause := shortfall(found, settings.min_speedup):
            raise HotforgeError(cause, _RAISE_BUDGET)


@declared.task(
    LlvmSettings,
    switches={
        "configure_only": "Only have CMake accept each stage's settings.",
        "dry_run": "Print the commands and build nothing.",
        **_JSON,
    },
)
def llvm(flags: Flags) -> None:
    """Build a faster clang, or another of LLVM's tools, and keep its profile."""
    with contract.running(flags["json"]) as output:
        from hotforge.pgo.internal_api import optimisation, shortfall, withheld

        settings = LlvmSettings(**declared.values(LlvmSettings, flags))
        setup = optimisation.set_up(settings)
        if flags["dry_run"] or flags["configure_only"]:
            stages = setup.commands()
            text = "\n".join(shlex.join(command) for each in stages.values() for command in each)
            if not flags["dry_run"]:
                optimisation.configure_only(setup)
                text = "CMake accepts every stage"
            output.result({"revision": setup.revision, "stages": stages}, text)
            return
        result = optimisation.optimise(setup)
        found = result.comparison
        document = {"verdict": found.verdict, "speedup": found.speedup, "interval": found.interval}
        lines = [*_compared(found), *_checked(result.checks), *_priced(result.remedies)]
        if result.artifact:
            lines += [f"program: {result.artifact}", f"profile: {result.profile}"]
        output.result(document | asdict(result), "\n".join(lines))
        if not result.artifact:
            why, fix = withheld(found)
            raise HotforgeError(f"{why}, so nothing new was put in {setup.out}", fix)
        if cause := shortfall(found, settings.min_speedup):
            raise HotforgeError(cause, _RAISE_BUDGET)


def _priced(remedies: Sequence["Remedy"]) -> list[str]:
    return [f"With {each.name}. The price: {each.price}." for each in remedies]


def _compared(found: "Comparison") -> list[str]:
    from hotforge.pgo.internal_api import advice, medians

    lines = [str(found), medians(found)]
    lines += [
        f"The metric is read from lines like this one: {each}" for each in found.lines_read[:1]
    ]
    lines += [f"  {each}" for each in found.by_command]
    lines += [f"Also {each}" for each in found.other_metrics]
    return [*lines, advice(found)] if advice(found) else lines


def _checked(checks: Sequence["Check"]) -> list[str]:
    passed = [each.name for each in checks if each.status == "passed"]
    lines = [f"Verified against the plain build: {', '.join(passed)}"]
    return lines + [f"Not verified, {c.name}: {c.detail}" for c in checks if c.status != "passed"]


def _built(result: "BuildResult") -> tuple[dict[str, object], str]:
    from hotforge.pgo.internal_api import UNVERIFIED, about_untrained, next_step

    derived = ("verdict", "speedup", "interval", "profiled_share")
    document = {name: getattr(result, name) for name in derived} | asdict(result)
    lines = _compared(result.comparison) if result.comparison else ["not compared"]
    lines[0] += "" if result.verified else UNVERIFIED
    if result.verdict == "not-significant":
        lines.append("The build is not shown to be faster than a plain build.")
    if result.compared_on == "train":
        lines.append(
            "Compared on the training command: give other work as --eval for a fair figure."
        )
    if result.published:
        lines.append(f"Over the published wheel: {result.published}")
    lines += _checked(result.checks)
    lines.append(
        f"{result.profiled_functions} of {result.functions} functions had a profile "
        f"({result.profiled_share:.0%}), with {result.compiler}"
    )
    lines += filter(None, [about_untrained(result)])
    if result.candidates:
        lines.append(f"The best of {len(result.candidates)} candidates: {result.recipe}")
    lines += _priced(result.remedies)
    kind = "tree" if result.artifact and result.artifact.is_dir() else "wheel"
    paths = {kind: result.artifact, "profile": result.profile, "report": result.report}
    paths["plain"] = result.plain_artifact
    lines += [f"{name + ':':9}{path}" for name, path in paths.items() if path]
    lines += filter(None, [next_step(result)])
    others = [_built(each) for each in result.others]
    document["others"] = [each for each, _ in others]
    return document, "\n\n".join(["\n".join(lines), *(text for _, text in others)])
