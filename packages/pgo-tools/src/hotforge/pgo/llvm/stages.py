"""The jobs of `pgo.llvm`. Each can be run again after a kill."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from hotforge.core import HotforgeError, cache, files, process, progress
from hotforge.jobtree import Context, Function
from hotforge.pgo import bolt as bolting
from hotforge.pgo import elf
from hotforge.pgo.comparison import fix_for
from hotforge.pgo.llvm import workload
from hotforge.pgo.llvm.plan import Plan
from hotforge.pgo.toolchains import gcno

_MISMATCH = "does not match its profile data"


def pgo_llvm(job: Context, plan: Plan, done: int = 0) -> None:
    """One stage after the other, since each build takes the whole machine."""
    stages = [instrumented_build, training, optimised_build, *[bolt] * bool(plan.bolt), plain_build]
    if done < len(stages):
        job.add_child(Function(stages[done], plan))
        job.set_follow_on(Function(pgo_llvm, plan, done + 1))


def program(plan: Plan, stage: str) -> Path:
    return (plan.folder(stage) / "bin" / plan.request.tool).resolve()


def environment(plan: Plan, stage: str) -> dict[str, str]:
    """For the user's commands."""
    path = f"{plan.folder(stage) / 'bin'}:{os.environ.get('PATH', os.defpath)}"
    places = {"LLVM_SOURCE": str(plan.source), "LLVM_BUILD": str(plan.folder(stage))}
    return {**os.environ, "PATH": path, **places}


def run_all(plan: Plan, what: str, commands: Sequence[str], env: Mapping[str, str]) -> str:
    """Returns all that they printed."""
    output = ""
    for command in commands:
        finished = process.run(
            process.shell(command), cwd=plan.cwd, env=env, timeout=plan.method.timeout
        )
        output += finished.check(what, fix_for(finished)).stdout
    return output


def training_commands(plan: Plan) -> Sequence[str]:
    return plan.request.train or workload.commands(plan.folder("instrumented"))[0]


def configure(plan: Plan, stage: str) -> None:
    process.run(plan.configure(stage), env=_build_environment(plan), log=_log(plan, stage)).check(
        f"configuring the {stage} build", "correct --projects, --targets or --define"
    )


def _log(plan: Plan, stage: str) -> Path:
    return plan.work / f"{stage}.log"


def _build_environment(plan: Plan) -> dict[str, str]:
    # The build runs its own instrumented generators, whose counts belong in no profile.
    discarded = plan.toolchain.counting_into(plan.work / "discarded")
    return {**os.environ, **discarded, "CCACHE_DISABLE": "1", "LC_ALL": "C"}


def _build(plan: Plan, stage: str) -> str:
    with cache.opened() as store, store.heavy_work(), progress.stage(f"{stage} build"):
        configure(plan, stage)
        finished = process.run(
            plan.build(stage), env=_build_environment(plan), log=_log(plan, stage)
        )
        finished.check(f"the {stage} build", "mend the first error in the log, and run this again")
    if not program(plan, stage).is_file():
        raise HotforgeError(f"the build made no bin/{plan.request.tool}", "give --tool a program")
    return finished.stdout


def plain_build(job: Context, plan: Plan) -> None:
    _build(plan, "plain")


def instrumented_build(job: Context, plan: Plan) -> None:
    (plan.work / "before-bolt").unlink(missing_ok=True)
    _build(plan, "instrumented")


def training(job: Context, plan: Plan) -> None:
    toolchain, profile, raw = plan.toolchain, plan.work / "profile", job.local_dir
    with progress.stage("training"):
        env = environment(plan, "instrumented") | toolchain.counting_into(raw)
        run_all(plan, "training", training_commands(plan), env)
        files.remove_tree(profile)
        profile.mkdir()
        toolchain.merge(raw, profile)
    if not any(toolchain.counts(profile).values()):
        tool = plan.request.tool
        raise HotforgeError(
            f"training never ran the instrumented {tool}", f"call it as plain `{tool}`"
        )
    build = plan.folder("instrumented")
    gcno.save(profile, lambda counters: build / f"{counters.stem.replace('#', '/')}.gcno")


def optimised_build(job: Context, plan: Plan) -> None:
    if _MISMATCH in _build(plan, "optimised"):
        problem = f"the profile does not fit the code: see {_log(plan, 'optimised')}"
        raise HotforgeError(problem, "leave the source unchanged while this runs")
    if elf.is_instrumented(program(plan, "optimised").read_bytes()):
        fix = "remove profiling flags from --define"
        raise HotforgeError("the optimised build still has instrumentation", fix)


def bolt(job: Context, plan: Plan) -> None:
    """In the program's own place, since clang finds its headers from there."""
    assert plan.bolt
    target, original, data = program(plan, "optimised"), plan.work / "before-bolt", job.local_dir
    if not original.exists():
        with files.replacing(original) as partial:
            shutil.copy(target, partial)

    log = _log(plan, "bolt")
    with progress.stage("BOLT"):
        bolting.instrument(plan.bolt, original, target, data, log)
        run_all(plan, "training for BOLT", training_commands(plan), environment(plan, "optimised"))
        bolting.merge(plan.bolt, data, data / "merged")
        bolting.optimise(plan.bolt, original, target, data / "merged", log)
