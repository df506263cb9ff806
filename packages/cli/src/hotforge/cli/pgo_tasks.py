"""Profile-guided builds."""

from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from invoke import Context

from hotforge.cli import contract
from hotforge.cli.engines import ENGINE_HELP, choose_engine

if TYPE_CHECKING:
    from hotforge.pgo import BuildResult
    from hotforge.pgo.plan import Plan

MEASURING = {
    "metric": "wall (default), cpu, or stdout: the last number that the command prints.",
    "higher_is_better": "The number on stdout is a rate, not a time.",
    "budget": "Seconds to spend comparing. Default: 60, or as long as 8 pairs take.",
    "timeout": "Seconds that one run of a command may take. Default: 3600.",
    "json": contract.JSON_HELP,
}


@contract.task(
    {
        "source": "A folder (default: this one), a source archive, a requirement or a git URL.",
        "train": "A shell command that does typical work. Repeatable.",
        "eval": "The shell command to compare on. Default: the training commands.",
        "check": "A shell command that must pass on the optimised build.",
        "requires": "A package that those commands need. Repeatable.",
        "out": "The folder for the build, the profile bundle and the reports. Default: dist.",
        "profile": "Build from this profile bundle, a file or a published URL, without training.",
        "system": "wheel, cargo, meson, cmake, autotools or make. Default: detected.",
        "build": "A shell command that builds the project, in place of a build system.",
        "option": "An argument for the build system; for a wheel, KEY=VALUE. Repeatable.",
        "python": "A Python to build a wheel for. Repeatable. Default: the running one.",
        "compiler": "gcc, clang, rustc, or a name or path. Default: $CC, clang 19 or later, gcc.",
        "lto": "Insist on link-time optimisation, which clang and rustc get by default.",
        "cflags": "More flags for the instrumented and the optimised build.",
        "bolt": "Rearrange the linked binaries with BOLT.",
        "tune": "Search for the fastest compiler and flags.",
        "repair": "Run auditwheel on the wheel.",
        "no_isolation": "Build and run with the packages that are installed beside hotforge.",
        "fresh": "Use nothing that earlier runs cached.",
        "dry_run": "Print the plan and build nothing.",
        **ENGINE_HELP,
        **MEASURING,
        "budget": "Seconds to spend comparing (default: 60). With --tune, minutes in all (15).",
    },
    repeatable=("train", "requires", "option", "python"),
)
def build(
    _: Context,
    source: str | None = None,
    train: list[str] | None = None,
    eval: str | None = None,
    check: str | None = None,
    requires: list[str] | None = None,
    out: str | None = None,
    profile: str | None = None,
    system: str | None = None,
    build: str | None = None,
    option: list[str] | None = None,
    python: list[str] | None = None,
    compiler: str | None = None,
    lto: bool = False,
    cflags: str | None = None,
    bolt: bool = False,
    tune: bool = False,
    repair: bool = False,
    no_isolation: bool = False,
    metric: str | None = None,
    higher_is_better: bool = False,
    budget: str | None = None,
    timeout: str | None = None,
    engine: str | None = None,
    workers: str | None = None,
    partition: str | None = None,
    scheduler: str | None = None,
    fresh: bool = False,
    dry_run: bool = False,
    json: bool = False,
) -> None:
    """Build a faster wheel or program with a profile, and prove that it is faster."""
    flags = dict(locals())
    with contract.running(json) as output, ExitStack() as stack:
        from hotforge.pgo import SlowerError, pipeline, plan, request

        chosen = _settings(flags)
        where = [chosen.pop(name, None) for name in ENGINE_HELP]
        plans = plan.make(request.Request(**chosen, fresh=fresh))
        if dry_run:
            output.result(*_planned(plans))
            return
        try:
            output.result(*_built(pipeline.execute(plans, choose_engine(stack, *where))))
        except SlowerError as slower:
            output.result(*_built(slower.result))
            raise


@contract.task(
    {
        "baseline": "The shell command to beat.",
        "candidate": "The shell command that may be faster.",
        **MEASURING,
    }
)
def compare(
    _: Context,
    baseline: str = "",
    candidate: str = "",
    metric: str | None = None,
    higher_is_better: bool = False,
    budget: str | None = None,
    timeout: str | None = None,
    json: bool = False,
) -> None:
    """Tell which of two commands is faster, with a confidence interval."""
    flags = dict(locals())
    with contract.running(json) as output:
        from dataclasses import asdict

        from hotforge import pgo

        comparison = pgo.compare(baseline, candidate, **_settings(flags))
        output.result(asdict(comparison), str(comparison))


def _settings(flags: dict[str, object]) -> dict[str, Any]:
    from hotforge.cli.schema import SETTINGS
    from hotforge.core import settings

    given = {k: v for k, v in flags.items() if k.replace("_", "-") in SETTINGS["pgo"]}
    return settings.resolve(SETTINGS, "pgo", given)


def _planned(plans: "list[Plan]") -> tuple[dict[str, object], str]:
    plan, compiler = plans[0], plans[0].recipe.toolchain.compiler
    facts = {
        "source": str(plan.origin),
        "system": plan.system or "detected when the source is fetched",
        "python": ", ".join(f"{each.python.version} ({each.python.executable})" for each in plans),
        "compiler": f"{compiler} ({compiler.cc})",
        "out": str(plan.out),
    }
    stages = plan.stages()
    lines = [f"{name + ':':10}{value}" for name, value in facts.items()]
    lines += [f"{n}. {name}: {what}" for n, (name, what) in enumerate(stages.items(), 1)]
    lines += [f"note: {note}" for note in plan.notes]
    return {**facts, "stages": stages, "notes": plan.notes}, "\n".join(lines)


def _built(result: "BuildResult") -> tuple[dict[str, object], str]:
    from dataclasses import asdict

    derived = ("verdict", "speedup", "interval", "profiled_share")
    document = {name: getattr(result, name) for name in derived} | asdict(result)
    lines = [str(result.comparison or "not compared")]
    if result.verdict == "not-significant":
        lines.append("The build works, but is not shown to be faster than a plain build.")
    if result.compared_on == "train":
        lines.append("Compared on the training command: give --eval for a fair figure.")
    lines.append(
        f"{result.profiled_functions} of {result.functions} functions had a profile "
        f"({result.profiled_share:.0%}), with {result.compiler}"
    )
    if result.candidates:
        lines.append(f"The best of {len(result.candidates)} candidates: {result.recipe}")
    kind = "wheel" if result.system == "wheel" else "tree"
    paths = {kind: result.artifact, "profile": result.profile, "report": result.report}
    lines += [f"{name + ':':9}{path}" for name, path in paths.items() if path]
    others = [_built(each) for each in result.others]
    document["others"] = [each for each, _ in others]
    return document, "\n\n".join(["\n".join(lines), *(text for _, text in others)])
