"""BOLT: a training run of its own, and a new layout for each binary that it reached."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from hotforge import probes
from hotforge.core import HotforgeError, MissingError, cache, process, progress
from hotforge.pgo.artifacts import elf
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.transforms.base import Context, Transform, Transformed
from hotforge.pgo.workloads import training
from hotforge.probes.internal_api import Bolt as Tool
from hotforge.probes.internal_api import numbers

_FIX = "leave out --bolt"
_CANNOT_MOVE = re.compile(r"in function (\S+?)(?:\(\*\d+\))?\. Consider adding this function to")
_STALE = re.compile(r"\(([\d.]+)% of all profiled\) functions? ha\w+ invalid")
_MAX_STALE_PERCENT = 10
_MAX_SKIPPED = 20


class Bolt(Transform):
    name = "bolt"
    stage = "BOLT"
    description = "trains again, and gives each binary that ran a new layout"
    is_optimisation = True

    def require_tools(self) -> None:
        _find()

    def apply(self, artifact: Artifact, context: Context) -> Transformed:
        tool, entry = _find(), context.steps.new_folder()
        with context.store.heavy_work():
            profile = context.saved_profile or _train(tool, artifact, context)
            rearranged = _rearrange(tool, artifact, profile, context, entry)
        notes = []
        if context.has_other_code:
            notes.append("BOLT's counts are of an earlier release's code, and may fit only in part")
        if (entry / "unstripped").exists():
            notes.append(f"not stripped: that needs the llvm-strip of BOLT's LLVM {tool.version}")
        if (entry / "debug-information").exists():
            notes.append(
                "GNU strip ruins what BOLT wrote: to split its debug information off, "
                f"strip it with the llvm-strip of LLVM {tool.version}"
            )
        return Transformed(rearranged, profile, notes)


def _find() -> Tool:
    probed = probes.probe("bolt")
    if not probed or not probed.value:
        raise MissingError(probed.reason, "; ".join(probed.fixes))
    found: Tool = probed.value
    return found


def _train(tool: Tool, artifact: Artifact, context: Context) -> Path:
    store, workload = context.store, context.workload

    @progress.stage("training for BOLT")
    def fill(folder: Path) -> None:
        log = store.new_log("bolt")
        with store.scratch() as scratch:
            paths = _unpacked(artifact, scratch)
            # Those that the project ships ready-made have no relocations.
            paths = {name: p for name, p in paths.items() if b".rela.text" in p.read_bytes()}
            for path in paths.values():
                (counts := path.parent / "bolt-counts").mkdir()
                output = [f"-instrumentation-file={counts}/run", "-instrumentation-file-append-pid"]
                _rewrite(tool, path, ["-instrument", *output], log)
            instrumented = artifact.with_files(_contents(paths), scratch)
            with workload.installed(instrumented, store) as build:
                training.run(build, "training for BOLT", {})
            (folder / "profile").mkdir()
            for name, path in paths.items():
                _merge(tool, path.parent / "bolt-counts", folder / "profile" / _profile_name(name))

    return context.steps.folder("bolt", (artifact.run_key(), workload.inputs), fill) / "profile"


@progress.stage(Bolt.stage)
def _rearrange(
    tool: Tool, artifact: Artifact, profile: Path, context: Context, folder: Path
) -> Artifact:
    store = context.store
    log = store.new_log("bolt")
    with store.scratch() as scratch:
        paths = _unpacked(artifact, scratch)
        trained = [name for name in paths if (profile / _profile_name(name)).exists()]
        if not trained:
            raise HotforgeError(
                "BOLT has no counts for any binary of this build",
                "let a process that runs it end through exit(), or leave out --bolt",
            )
        for name in trained:
            counts = shutil.copy(profile / _profile_name(name), scratch)
            stale = _optimise(tool, paths[name], Path(counts), log)
            if stale > _MAX_STALE_PERCENT and not context.has_other_code:
                raise HotforgeError(
                    f"BOLT's profile does not fit {stale}% of the functions of {name}",
                    "train again, with a build that gives the same code every time",
                )
        if not all(_strip(tool, paths[name]) for name in context.stripped):
            (folder / "unstripped").touch()
        if any(_has_debug_information(paths[name]) for name in trained):
            (folder / "debug-information").touch()
        (folder / "artifact").mkdir()
        return artifact.with_files(_contents(paths), folder / "artifact")


def _profile_name(binary: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_.]", "_", Path(binary).name)[:60]
    return f"bolt-{name}-{cache.key(binary)[:8]}.fdata"


def _unpacked(artifact: Artifact, scratch: Path) -> dict[str, Path]:
    paths = {}
    for number, (name, content) in enumerate(artifact.binaries().items()):
        (scratch / str(number)).mkdir()
        paths[name] = scratch / str(number) / Path(name).name
        paths[name].write_bytes(content)
    return paths


def _contents(paths: Mapping[str, Path]) -> dict[str, bytes]:
    return {name: path.read_bytes() for name, path in paths.items()}


def _rewrite(tool: Tool, binary: Path, options: Sequence[str], log: Path) -> str:
    """Run BOLT on a file in place. A function with computed gotos may have to stay where it is."""
    skipped: list[str] = []
    # The note of its command line would put the scratch folder into the binary.
    names = [f"./{binary.name}", "-o", ".bolted", "-bolt-info=false"]
    while True:
        skip = [f"-skip-funcs={','.join(map(re.escape, skipped))}"] if skipped else []
        argv = [os.path.realpath(tool.path), *names, *options, *skip]
        finished = process.run(argv, cwd=binary.parent, log=log)
        stuck = _CANNOT_MOVE.search(finished.stderr)
        if finished.ok or not stuck or stuck[1] in skipped or len(skipped) == _MAX_SKIPPED:
            break
        skipped.append(stuck[1])
    finished.check("BOLT", _FIX)
    if not binary.with_name(".bolted").exists() or "BOLT-ERROR" in finished.stderr:
        raise HotforgeError(f"BOLT gave no usable {binary.name}\nLog: {log}", _FIX)
    binary.with_name(".bolted").replace(binary)
    return finished.stdout + finished.stderr


def _merge(tool: Tool, counts: Path, merged: Path) -> None:
    if runs := [path.name for path in sorted(counts.glob("run*")) if path.stat().st_size]:
        argv = [tool.merge_fdata or "merge-fdata", "-o", str(merged), *runs]
        process.run(argv, cwd=counts).check("merging BOLT's counts", _FIX)


def _optimise(tool: Tool, binary: Path, profile: Path, log: Path) -> float:
    """Returns the percentage of functions that the profile does not fit."""
    order = "cdsort" if numbers(tool.version) >= (18,) else "hfsort+"
    options = [f"-data={profile}", "-reorder-blocks=ext-tsp", f"-reorder-functions={order}"]
    options += ["-split-functions", "-split-all-cold"]
    if _has_debug_information(binary):
        options.append("-update-debug-sections")  # Or BOLT would drop them.
    if binary.stat().st_size < 16 << 20:  # Huge pages would pad it to several megabytes.
        options.append("-no-huge-pages")
    stale = _STALE.search(_rewrite(tool, binary, options, log))
    return float(stale[1]) if stale else 0


def _has_debug_information(binary: Path) -> bool:
    return ".debug_info" in elf.section_names(binary.read_bytes())


def _strip(tool: Tool, binary: Path) -> bool:
    """Returns whether it could. GNU strip, and older versions of llvm-strip, ruin BOLT's output."""
    program = Path(os.path.realpath(tool.path)).with_name("llvm-strip")
    if program.exists():
        process.run([program, "--strip-unneeded", binary]).check("stripping", _FIX)
    return program.exists()
