"""What a run takes over from the last one: its recipe, and its verdict on the same bytes."""

import json
import pickle
import platform
import time
from collections.abc import Callable
from pathlib import Path

from hotforge.core import cache, files
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.benchmark.comparison import Comparison
from hotforge.pgo.checks.base import Reference
from hotforge.pgo.monitor import inputs
from hotforge.pgo.monitor.inputs import Inputs
from hotforge.pgo.monitor.reuse import code_version
from hotforge.pgo.pipeline.plan import Work
from hotforge.pgo.pipeline.space import Point

_VERDICT = "verdict.pickle"


def winner(work: Work) -> Point | None:
    """The winner of the last run with the same commands and compilers, if it is to be kept."""
    if not (path := _winners_file(work)) or work.plan.races_again or not path.exists():
        return None
    compiler, options, remedies, untouched = json.loads(path.read_text())
    (toolchain,) = (each for each in work.plan.space.toolchains if str(each.compiler) == compiler)
    return Point(toolchain, options, remedies, tuple(untouched))


def save_winner(work: Work, point: Point) -> None:
    if path := _winners_file(work):
        path.parent.mkdir(parents=True, exist_ok=True)
        with files.replacing(path) as partial:
            facts = [str(point.toolchain.compiler), point.options, point.remedies, point.untouched]
            partial.write_text(json.dumps(facts))


def _winners_file(work: Work) -> Path | None:
    plan, workload = work.plan, work.plan.workload
    if not plan.project or plan.search_seconds or plan.space.only:
        return None
    key = cache.key(
        plan.project, repr(plan.space), workload.train, workload.held_out, workload.cwd,
        workload.packages.python.abi, plan.method.metric, code_version(),
    )  # fmt: skip
    return work.store.root / "entries/winners" / key / "winner.json"


def verdict(
    work: Work, plain: Reference, optimised: Artifact, measure: Callable[[], Comparison]
) -> tuple[Comparison, str | None]:
    """A comparison, with its date if it is that of an earlier run on this machine.

    Only a clear gain stands, and only while all that the commands read is the same.
    """
    plan, run, has_measured = work.plan, plain.runs[0], False

    def fill(folder: Path) -> Inputs:
        nonlocal has_measured
        has_measured = True
        (folder / _VERDICT).write_bytes(pickle.dumps((measure(), time.strftime("%Y-%m-%d %H:%M"))))
        return inputs.collect(run.usage, [work.store.root, run.folder], plan.workload.outputs)

    def stands(folder: Path) -> bool:
        found: Comparison = pickle.loads((folder / _VERDICT).read_bytes())[0]
        return found.verdict == "faster" and not found.was_busy and not plan.races_again

    builds = [each.run_key() for each in (plain.artifact, optimised)]
    key = cache.key(builds, repr(plan.workload), repr(plan.method), platform.uname())
    entry = work.cache.entry("verdict", key, fill, stands)
    found, date = pickle.loads((entry.folder / _VERDICT).read_bytes())
    return found, None if has_measured else date
