"""What this machine can do."""

import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from invoke import Context

from hotforge.cli import contract

if TYPE_CHECKING:
    from hotforge.probes import Result

_SHARED = {
    "root": "Read /proc, /sys, /etc and /opt under this folder.",
    "launch": "Also try the real thing: start two MPI ranks, ask Slurm's controller.",
    "timeout": "Seconds for each probe. Default: 20.",
    "json": contract.JSON_HELP,
}
_COLOURS = {"ok": 32, "degraded": 33, "missing": 2, "denied": 31, "unknown": 35}


@contract.task(
    {
        "only": "Run just these probes, such as mpi,perf. Implies --launch for them.",
        "require": 'Exit with 3 unless these are met, such as "mpi,cpus>=2,clang>=17".',
        "host": "Replay a file that probes.record wrote.",
        "evidence": "Also show what each probe read and ran.",
        **_SHARED,
    },
    repeatable=("only", "require"),
)
def doctor(
    _: Context,
    only: list[str] | None = None,
    require: list[str] | None = None,
    host: str | None = None,
    root: str | None = None,
    launch: bool = False,
    evidence: bool = False,
    timeout: str = "20",
    json: bool = False,
) -> None:
    """Say what this machine can do, why not, and how to fix it."""
    with contract.running(json) as output:
        from hotforge import probes
        from hotforge.core import MissingError, UsageError
        from hotforge.core.settings import convert, number
        from hotforge.probes.internal_api import plain, requirements

        if host and root:
            raise UsageError("--host and --root each name a machine", "give one of them")
        wanted = requirements.parse(require or ())
        names = [name.strip() for each in only or () for name in each.split(",") if name.strip()]
        names += [each.probe for each in wanted]
        results = probes.probe_all(
            names or None,
            host=probes.Host.load(host) if host else probes.Host(root),
            launch=launch or bool(names),
            timeout=convert(number, timeout, "--timeout"),
        )
        unmet = requirements.find_unmet(wanted, results)
        output.result({"probes": plain(results), "unmet": list(unmet)}, _table(results, evidence))
        if unmet:
            raise MissingError("\n".join(unmet.values()))


@contract.task({"out": "The file to write. Default: host.json.", **_SHARED})
def record(
    _: Context,
    out: str = "host.json",
    root: str | None = None,
    launch: bool = False,
    timeout: str = "20",
    json: bool = False,
) -> None:
    """Save what the probes read, without secrets, for `doctor --host`."""
    with contract.running(json) as output:
        from pathlib import Path

        from hotforge.core.settings import convert, number
        from hotforge.probes import Host, internal_api

        path, seconds = Path(out).absolute(), convert(number, timeout, "--timeout")
        results = internal_api.record(path, Host(root), launch=launch, timeout=seconds)
        output.result({"path": path, "probes": list(results)}, str(path))


def _table(results: Mapping[str, "Result[Any]"], evidence: bool) -> str:
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    width = max(map(len, results)) + 2
    lines = []
    for name, result in results.items():
        status = f"{result.status:10}"
        if coloured:
            status = f"\x1b[{_COLOURS[result.status]}m{status}\x1b[0m"
        lines.append(f"{name:{width}}{status}{result.reason}")
        below = [f"fix: {fix}" for fix in result.fixes] + list(result.evidence * evidence)
        lines += [" " * (width + 10) + line for line in below]
    return "\n".join(lines)
