"""Calls BOLT."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from hotforge import probes
from hotforge.core import HotforgeError, MissingError, files, process
from hotforge.probes.builtin.programs import Bolt
from hotforge.probes.text import numbers

_FIX = "leave out --bolt"
_CANNOT_MOVE = re.compile(r"in function (\S+?)(?:\(\*\d+\))?\. Consider adding this function to")
_STALE = re.compile(r"\(([\d.]+)% of all profiled\) functions? ha\w+ invalid")
_TOLERATED_STALE = 10
_MOST_SKIPPED = 20


def find() -> Bolt:
    probed = probes.probe("bolt")
    if not probed or not probed.value:
        raise MissingError(probed.reason, "; ".join(probed.fixes))
    found: Bolt = probed.value
    return found


def _rewrite(tool: Bolt, binary: Path, target: Path, options: Sequence[str], log: Path) -> str:
    """A function with computed gotos can be beyond BOLT. It is then left where it is."""
    skipped: list[str] = []
    with files.replacing(target) as partial:
        while True:
            skip = [f"-skip-funcs={','.join(map(re.escape, skipped))}"] if skipped else []
            argv = [os.path.realpath(tool.path), str(binary), "-o", str(partial), *options, *skip]
            finished = process.run(argv, log=log)
            stuck = _CANNOT_MOVE.search(finished.stderr)
            if finished.ok or not stuck or stuck[1] in skipped or len(skipped) == _MOST_SKIPPED:
                break
            skipped.append(stuck[1])
        finished.check("BOLT", _FIX)
        if not partial.exists() or "BOLT-ERROR" in finished.stderr:
            raise HotforgeError(f"BOLT gave no usable {target.name}\nLog: {log}", _FIX)
    return finished.stdout + finished.stderr


def instrument(tool: Bolt, binary: Path, target: Path, counts: Path, log: Path) -> None:
    """Each process that runs `target` leaves a file in the folder `counts`."""
    options = [f"-instrumentation-file={counts}/run", "-instrumentation-file-append-pid"]
    _rewrite(tool, binary, target, ["-instrument", *options], log)


def merge(tool: Bolt, counts: Path, target: Path) -> bool:
    """Whether anything ran."""
    if runs := [path.name for path in sorted(counts.glob("run*")) if path.stat().st_size]:
        argv = [tool.merge_fdata or "merge-fdata", "-o", str(target), *runs]
        process.run(argv, cwd=counts).check("merging BOLT's counts", _FIX)
    return bool(runs)


def optimise(tool: Bolt, binary: Path, target: Path, profile: Path, log: Path) -> None:
    order = "cdsort" if numbers(tool.version) >= (18,) else "hfsort+"
    layout = ["-reorder-blocks=ext-tsp", f"-reorder-functions={order}", "-split-functions"]
    # Huge pages would pad a small file to several megabytes.
    pages = ["-no-huge-pages"] * (binary.stat().st_size < 16 << 20)
    options = [f"-data={profile}", *layout, "-split-all-cold", *pages]
    stale = _STALE.search(_rewrite(tool, binary, target, options, log))
    if stale and float(stale[1]) > _TOLERATED_STALE:
        raise HotforgeError(
            f"BOLT's profile does not fit {stale[1]}% of the functions of {target.name}",
            "train again, with a build that gives the same code every time",
        )


def strip(tool: Bolt, binary: Path) -> bool:
    """Whether it could. GNU strip, and older versions of llvm-strip, ruin BOLT's output."""
    program = Path(os.path.realpath(tool.path)).with_name("llvm-strip")
    if program.exists():
        process.run([program, "--strip-unneeded", binary]).check("stripping", _FIX)
    return program.exists()
