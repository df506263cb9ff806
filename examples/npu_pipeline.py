"""From a bare machine to a profiled and traced NPU back end, as one job tree.

    python npu_pipeline.py FOLDER [SECONDS]

It needs torch, and hotforge with the extras npu and scorep. Kill it at any point, and run it
again: it goes on from there. The result is FOLDER/report.md. SECONDS cuts short the comparison of
the builds, which otherwise takes as long as a verdict needs.
"""

import argparse
import contextlib
import json
import logging
import shutil
import sys
from pathlib import Path

from hotforge import jobtree, npu_build, pgo, probes
from hotforge.core import HotforgeError, MissingError
from hotforge.jobtree import Command, Context, Function, Promise

HOTFORGE = [sys.executable, "-m", "hotforge.cli"]


def check_machine(job: Context, folder: Path, seconds: float | None) -> Promise[Path]:
    if unmet := probes.unmet("gcc.cxx,memory>=4G"):
        raise MissingError("\n".join(unmet))
    job.message("the machine will do")
    return job.set_follow_on(Function(build_back_end, folder, seconds))


def build_back_end(job: Context, folder: Path, seconds: float | None) -> Promise[Path]:
    if not (project := folder / "project").exists():
        # Made aside and renamed, since a job that is killed runs again.
        shutil.rmtree(folder / "new", ignore_errors=True)
        npu_build.new(folder / "new").rename(project)
    job.message(f"built {npu_build.build(project).extension.name}")
    return job.set_follow_on(Function(optimise, folder, seconds))


def optimise(job: Context, folder: Path, seconds: float | None) -> Promise[Path]:
    loop = "python project/train.py"
    try:
        result = pgo.build(
            folder / "project",
            train=f"{loop} 300",
            eval=f"{loop} 500",
            out=folder / "dist",
            no_isolation=True,
            budget=seconds,
        )
    except pgo.SlowerError as slower:
        result = slower.result
    job.message(str(result.comparison))
    return job.set_follow_on(Function(trace, folder, result))


def trace(job: Context, folder: Path, result: pgo.BuildResult) -> Promise[Path]:
    shutil.rmtree(folder / "trace", ignore_errors=True)
    script = folder / "project/train.py"
    if result.artifact:  # Beside the script, so that this build is the one that it imports.
        shutil.unpack_archive(result.artifact, job.shared_dir, "zip")
        script = Path(shutil.copy(script, job.shared_dir))
    recorded = ["--include=__main__", "--include=torch.nn.modules", "--include=torch.optim"]
    run = [*HOTFORGE, "scorep.run", "--out", str(folder / "trace"), *recorded, "--", str(script)]
    job.add_child(Command(run))
    return job.set_follow_on(Function(summarise, folder, result))


def summarise(job: Context, folder: Path, result: pgo.BuildResult) -> Promise[Path]:
    places = ["--input", str(folder / "trace"), "--html", str(folder / "flame.html")]
    table = job.add_child(Command([*HOTFORGE, "scorep.report", *places, "--json"]))
    return job.set_follow_on(Function(write_report, folder, result, table))


def write_report(job: Context, folder: Path, result: pgo.BuildResult, table: str) -> Path:
    lines = [
        result.summary.read_text(),
        "| Function | Calls | Own seconds |",
        "| --- | --- | --- |",
    ]
    regions = json.loads(table)["regions"][:10]
    lines += ["| `{name}` | {calls} | {exclusive:.3f} |".format(**each) for each in regions]
    lines += ["", f"[The build](dist/{result.report.name}), and [the flame graph](flame.html)."]
    (report := folder / "report.md").write_text("\n".join(lines) + "\n")
    return report


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("seconds", type=float, nargs="?")
    args = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    (top := args.folder.resolve()).mkdir(parents=True, exist_ok=True)
    try:
        with contextlib.chdir(top):
            print(jobtree.run(Function(check_machine, top, args.seconds), top / "jobs"))
    except HotforgeError as error:
        sys.exit(f"error: {error}")
