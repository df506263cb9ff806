"""Carries out `pgo.llvm`: the job tree, the proof, and the delivery."""

import json
import logging
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hotforge import jobtree
from hotforge.core import HotforgeError, UsageError, cache, files, locks
from hotforge.jobtree import reports
from hotforge.pgo import comparison, publishing
from hotforge.pgo.llvm import stages, workload
from hotforge.pgo.llvm.plan import Plan

STAGES = ("instrumented", "optimised", "plain")
_MARKER = "hotforge-llvm.json"
_VERSION = 1

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Result:
    artifact: Path | None
    """None, like the profile, if the optimised build is slower."""
    profile: Path | None
    revision: str
    compiler: str
    comparison: comparison.Comparison
    same_output: bool | None
    """None if the plain build's own output changes from run to run."""
    store: Path


@contextmanager
def _workplace(plan: Plan, key: str) -> Iterator[None]:
    """The work folder. Its job tree starts anew if it was for anything else."""
    marker = plan.work / _MARKER
    if plan.work.exists() and not marker.exists() and any(plan.work.iterdir()):
        raise UsageError(f"{plan.work} is not hotforge's, and was left alone", "give a new --work")
    plan.work.mkdir(parents=True, exist_ok=True)
    marker.touch()
    with locks.exclusive(plan.work / "lock", f"another run in {plan.work}"):
        before = json.loads(marker.read_text() or "{}")
        place = cache.key(plan.source, plan.toolchain.compiler.identity(), plan.request.define)
        # CMake keeps its compiler, its source and every -D that it was ever given.
        names = ["plain", "profiled"] * (before.get("place") != place)
        for name in [*["jobs"] * (before.get("key") != key), *names]:
            files.remove_tree(plan.work / name)
        with files.replacing(marker) as partial_marker:
            partial_marker.write_text(json.dumps({"version": _VERSION, "key": key, "place": place}))
        yield


def configure_only(plan: Plan) -> None:
    """Have CMake accept each stage's settings, and build nothing."""
    with _workplace(plan, ""):
        for stage in STAGES:
            stages.configure(plan, stage)


def execute(plan: Plan) -> Result:
    store = plan.work / "jobs"
    with _workplace(plan, plan.key):
        try:
            jobtree.run(jobtree.Function(stages.pgo_llvm, plan), store)
        except jobtree.JobsFailed as failed:
            raise reports.cause(store, failed) from None
        before, after = (stages.environment(plan, stage) for stage in ("plain", "optimised"))
        if plan.request.check:
            stages.run_all(plan, "the check of the optimised build", [plan.request.check], after)
        commands = _evaluation(plan)
        same_output = _same_output(plan, commands)
        measure = partial(plan.method.measure, "the comparison", commands, plan.cwd)
        with cache.opened() as shared, shared.exclusive_timing():
            found = comparison.in_pairs(
                partial(measure, before), partial(measure, after), plan.method
            )
        is_slower = found.verdict == "slower"
        return Result(
            artifact=None if is_slower else _deliver_program(plan),
            profile=None if is_slower else _deliver_profile(plan),
            revision=plan.revision,
            compiler=str(plan.toolchain.compiler),
            comparison=found,
            same_output=same_output,
            store=store,
        )


def _evaluation(plan: Plan) -> Sequence[str]:
    if plan.request.eval:
        return [plan.request.eval]
    if not plan.request.train and (held_out := workload.commands(plan.folder("plain"))[1]):
        return held_out
    _log.warning("no --eval: comparing on the training command, which flatters the result")
    return stages.training_commands(plan)


def _same_output(plan: Plan, commands: Sequence[str]) -> bool | None:
    def output(stage: str) -> str:
        text = stages.run_all(plan, "the comparison", commands, stages.environment(plan, stage))
        return text.replace(str(plan.folder(stage)), "")

    if plan.method.metric == "stdout":
        return None
    if (expected := output("plain")) == output("optimised"):
        return True
    if expected != output("plain"):
        return None
    fix = "try another --compiler, or leave out --thinlto and --bolt"
    raise HotforgeError("the optimised build prints something else than the plain one", fix)


def _deliver_program(plan: Plan) -> Path:
    target = plan.out / "bin" / plan.request.tool
    target.parent.mkdir(parents=True, exist_ok=True)
    with files.replacing(target) as partial_copy:
        shutil.copy(stages.program(plan, "optimised"), partial_copy)
    if (headers := plan.folder("optimised") / "lib/clang").is_dir():
        shutil.copytree(headers, plan.out / "lib/clang", dirs_exist_ok=True)
    return target


def _deliver_profile(plan: Plan) -> Path:
    paths, compiler = sorted((plan.work / "profile").iterdir()), plan.toolchain.compiler
    suffix = ".profdata" if compiler.family == "clang" else ".gcda.zip"
    target = plan.out / f"llvm-profdata-{plan.revision}{suffix}"
    with files.replacing(target) as partial_copy:
        if compiler.family == "clang":
            shutil.copyfile(paths[0], partial_copy)
        else:
            with zipfile.ZipFile(partial_copy, "w") as archive:
                for path in paths:
                    archive.writestr(zipfile.ZipInfo(path.name), path.read_bytes())
    manifest = publishing.manifest_of(target, plan.revision, str(compiler))
    with files.replacing(Path(f"{target}.json")) as partial_copy:
        partial_copy.write_bytes(publishing.encoded(manifest))
    return target
