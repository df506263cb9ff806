"""Tracing."""

import os
import sys

from invoke import Context

from hotforge.cli import contract

_SCOREP = {
    "mpp": "Score-P's --mpp, such as mpi.",
    "thread": "Score-P's --thread. Default: pthread.",
    "io": "Score-P's --io, such as posix.",
    "cuda": "Score-P's --cuda.",
    "option": "Any other option of Score-P, as --option=--memory. Repeatable.",
}


def _scorep_options(flags: dict[str, object], others: list[str] | None) -> list[str]:
    valued = [f"--{name}={flags[name]}" for name in ("mpp", "thread", "io") if flags[name]]
    return [*valued, *["--cuda"] * bool(flags["cuda"]), *(others or ())]


@contract.task({**_SCOREP, "json": contract.JSON_HELP}, ("option",))
def subsystem(
    _: Context,
    mpp: str | None = None,
    thread: str | None = None,
    io: str | None = None,
    cuda: bool = False,
    option: list[str] | None = None,
    json: bool = False,
) -> None:
    """Build Score-P's subsystem ahead of a job, and print its path."""
    options = _scorep_options(locals(), option)
    with contract.running(json) as output:
        from hotforge.scorep import extension
        from hotforge.scorep.subsystem import library

        path = library(options)
        extension.path()
        output.result({"path": path}, path)


@contract.task(
    {
        "out": "A new or empty folder for the result. Default: a new one here.",
        "include": "Record only these: MODULE or MODULE:FUNCTION, with * and ?. Repeatable.",
        "exclude": "Record all but these. Repeatable.",
        "auto_filter": "Stop recording functions that prove tiny and hot.",
        "require_scorep": "Fail rather than use the built-in recorder.",
        "builtin": "Use the built-in recorder even if there is a Score-P.",
        **_SCOREP,
    },
    ("include", "exclude", "option"),
)
def run(
    _: Context,
    out: str | None = None,
    include: list[str] | None = None,
    exclude: list[str] | None = None,
    auto_filter: bool = False,
    require_scorep: bool = False,
    builtin: bool = False,
    mpp: str | None = None,
    thread: str | None = None,
    io: str | None = None,
    cuda: bool = False,
    option: list[str] | None = None,
) -> None:
    """Measure a Python program: scorep.run --out DIR -- script.py ARGS, or -- -m module."""
    words = _scorep_options(locals(), option)
    values = {"out": [out] if out else [], "include": include or [], "exclude": exclude or []}
    words += [f"--{name}={value}" for name, given in values.items() for value in given]
    switches = {"auto-filter": auto_filter, "require-scorep": require_scorep, "builtin": builtin}
    words += [f"--{name}" for name, is_on in switches.items() if is_on]
    program = sys.argv[sys.argv.index("--") :] if "--" in sys.argv else []
    # The program gets this process, and with it the terminal, the signals and the exit status.
    os.execv(sys.executable, [sys.executable, "-m", "hotforge.scorep", *words, *program])


@contract.task(
    {
        "input": "The folder of a measurement, or its .otf2 or .cubex file.",
        "html": "Write a self-contained flame graph to this file.",
        "perfetto": "Write the trace to this file, for ui.perfetto.dev.",
        "top": "How many rows the table has. Default: 30.",
        "json": contract.JSON_HELP,
    }
)
def report(
    _: Context,
    input: str = ".",
    html: str | None = None,
    perfetto: str | None = None,
    top: str = "30",
    json: bool = False,
) -> None:
    """Show calls, inclusive time and exclusive time by region."""
    with contract.running(json) as output:
        from pathlib import Path

        from hotforge.core.settings import convert, count
        from hotforge.scorep import report as reports

        rows, found = convert(count, top, "--top"), reports.read(Path(input))
        if perfetto:
            reports.write_perfetto(found, Path(perfetto).absolute())
        if html:
            reports.write_html(found, Path(html).absolute())
        lines = [f"{'calls':>12}{'inclusive, s':>14}{'exclusive, s':>14}  region"]
        lines += [
            f"{each.calls:12}{each.inclusive:14.6f}{each.exclusive:14.6f}  {each.name}"
            for each in found.regions[:rows]
        ]
        if len(found.regions) > rows:
            lines.append(f"... and {len(found.regions) - rows} more regions")
        if found.dropped:
            lines.append(
                f"Dropped as tiny and hot, after their first calls: {', '.join(found.dropped)}"
            )
        document = {"source": found.source, "sink": found.sink, "dropped": found.dropped}
        output.result(document | {"regions": [*map(vars, found.regions)]}, "\n".join(lines))
