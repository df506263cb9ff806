"""Tracing."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from invoke import Context, Exit

from hotforge.cli import contract

if TYPE_CHECKING:
    from hotforge.scorep.internal_api import Change, Imbalance, Region

_SCOREP = {
    "mpp": "Score-P's --mpp, such as mpi.",
    "thread": "Score-P's --thread. Default: pthread.",
    "io": "Score-P's --io, such as posix.",
    "cuda": "Score-P's --cuda.",
    "option": "Any other option of Score-P, as --option=--memory. Repeatable.",
}


def _flags(values: Mapping[str, str | bool | Sequence[str] | None]) -> list[str]:
    """Return the words of a command line for these switches, values and lists of values."""
    words = []
    for name, value in values.items():
        if value is True:
            words.append(f"--{name}")
        elif isinstance(value, str):
            words.append(f"--{name}={value}")
        elif value:
            words += [f"--{name}={each}" for each in value]
    return words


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
    options = [*_flags({"mpp": mpp, "thread": thread, "io": io, "cuda": cuda}), *(option or ())]
    with contract.running(json) as output:
        from hotforge.scorep.internal_api import extension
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
        "c_calls": "Record calls into C. The default with the built-in recorder.",
        "no_c_calls": "Record Python functions only. The default with Score-P.",
        "no_children": "Leave child processes and their environment alone.",
        "region_names": "qualified (mod:Class.method) or bindings (mod.Class:method).",
        "require_scorep": "Fail rather than use the built-in recorder.",
        "builtin": "Use the built-in recorder even if there is a Score-P.",
        **_SCOREP,
        "noinstrumenter": "Record user regions only, until the program enables more.",
        "nopython": "The same as --noinstrumenter.",
        "instrumenter_type": "As in the bindings. dummy records nothing; the others are alike.",
        "instrumenter_file": "A script to run before the program.",
        "keep_files": "Keep the intermediate files, and say where they are.",
        "verbose": "Say how the measurement is set up.",
        "mpi": "The same as --mpp mpi.",
        "json": f"{contract.JSON_HELP} The program's output goes to stderr.",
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
    c_calls: bool = False,
    no_c_calls: bool = False,
    no_children: bool = False,
    region_names: str | None = None,
    noinstrumenter: bool = False,
    nopython: bool = False,
    instrumenter_type: str | None = None,
    instrumenter_file: str | None = None,
    keep_files: bool = False,
    verbose: bool = False,
    mpi: bool = False,
    json: bool = False,
) -> None:
    """Measure a Python program: scorep.run --out DIR -- script.py ARGS, or -- -m module."""
    words = _flags(
        {
            "out": out or None,
            "include": include,
            "exclude": exclude,
            "auto-filter": auto_filter,
            "c-calls": c_calls,
            "no-c-calls": no_c_calls,
            "no-children": no_children,
            "region-names": region_names,
            "require-scorep": require_scorep,
            "builtin": builtin,
            "mpp": mpp,
            "thread": thread,
            "io": io,
            "cuda": cuda,
            "noinstrumenter": noinstrumenter or nopython,
            "instrumenter-type": instrumenter_type,
            "instrumenter-file": instrumenter_file,
            "keep-files": keep_files,
            "verbose": verbose,
            "mpi": mpi,
        }
    )
    words += option or []
    if "--" in sys.argv:
        words += sys.argv[sys.argv.index("--") :]
    if not json:
        # The program gets this process, and with it the terminal, the signals and the exit status.
        os.execv(sys.executable, [sys.executable, "-m", "hotforge.scorep", *words])
    with contract.running(json) as output:
        from hotforge.scorep.internal_api import report as reports
        from hotforge.scorep.internal_api import supervising

        finished = supervising.run(words)
        facts = reports.read_facts(finished.out)
        results = [finished.out / "traces.otf2", finished.out / "profile.cubex"]
        trace, profile = (path if path.exists() else None for path in results)
        document = {**vars(finished), "trace": trace, "profile": profile}
        output.result(document | {"dropped": facts.dropped, "cut_short": facts.cut_short}, "")
    if finished.status:
        raise Exit(code=finished.status)


@contract.task(
    {
        "input": "The folder of a measurement, or its .otf2 or .cubex file.",
        "against": "An earlier measurement: show which regions got slower or faster since.",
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
    against: str | None = None,
) -> None:
    """Show calls, inclusive time and exclusive time by region."""
    with contract.running(json) as output:
        from dataclasses import asdict

        from hotforge.core.settings import convert, count
        from hotforge.scorep.internal_api import comparison
        from hotforge.scorep.internal_api import report as reports

        rows, found = convert(count, top, "--top"), reports.read(Path(input))
        earlier = reports.read(Path(against)) if against else None
        if perfetto:
            reports.write_perfetto(found, Path(perfetto).absolute())
        if html:
            reports.write_html(found, Path(html).absolute())
        document: dict[str, object] = {
            "source": found.source,
            "sink": found.sink,
            "dropped": found.dropped,
            "cut_short": found.cut_short,
            "regions": [*map(vars, found.regions)],
            "ranks": found.ranks,
            "imbalance": [*map(asdict, found.imbalances)],
            "against": None,
        }
        if earlier:
            changes = comparison.changes(earlier.regions, found.regions)
            heading, *lines = _table_of_changes(changes)
            document["against"] = {
                "source": earlier.source,
                "cut_short": earlier.cut_short,
                "changes": [*map(_change_as_json, changes)],
            }
        else:
            heading, *lines = _table_of_regions(found.regions)
        if len(lines) > rows:
            lines[rows:] = [f"... and {len(lines) - rows} more regions"]
        if found.imbalances and not earlier:
            lines += ["", f"Seconds on each of {found.ranks} ranks, the most uneven region first:"]
            lines += _table_of_imbalance(found.imbalances[:rows])
        for each in filter(None, (found, earlier)):
            where = f"{each.source.parent}: " if earlier else ""
            if names := ", ".join(each.dropped):
                lines.append(f"{where}Dropped as tiny and hot, after their first calls: {names}")
            if names := ", ".join(each.cut_short):
                lines.append(f"{where}The trace is cut short. Killed or still running: {names}")
        output.result(document, "\n".join([heading, *lines]))


def _table_of_regions(regions: Sequence["Region"]) -> list[str]:
    lines = [f"{'calls':>12}{'inclusive, s':>14}{'exclusive, s':>14}  region"]
    for each in regions:
        lines.append(f"{each.calls:12}{each.inclusive:14.6f}{each.exclusive:14.6f}  {each.name}")
    return lines


def _table_of_imbalance(regions: Sequence["Imbalance"]) -> list[str]:
    rest = f"{'mean':>11}{'greatest':>11}"
    lines = [f"{'inclusive: least':>17}{rest}{'exclusive: least':>18}{rest}{'on rank':>9}  region"]
    for each in regions:
        inclusive, exclusive = (
            f"{times.least:17.6f}{times.mean:11.6f}{times.greatest:11.6f}"
            for times in (each.inclusive, each.exclusive)
        )
        lines.append(f"{inclusive} {exclusive}{each.exclusive.slowest_rank:9}  {each.name}")
    return lines


def _table_of_changes(changes: Sequence["Change"]) -> list[str]:
    calls = f"{'calls before':>12}{'now':>10}"
    lines = [f"{calls}{'exclusive before, s':>21}{'now, s':>12}{'change':>17}  region"]
    for each in changes:
        calls = f"{each.before.calls:12}{each.after.calls:10}"
        times = f"{each.before.exclusive:21.6f}{each.after.exclusive:12.6f}"
        lines.append(f"{calls}{times}{each.summary:>17}  {each.name}")
    return lines


def _change_as_json(change: "Change") -> dict[str, object]:
    def figures(region: "Region") -> dict[str, float]:
        return {"calls": region.calls, "inclusive": region.inclusive, "exclusive": region.exclusive}

    sides = {"before": figures(change.before), "after": figures(change.after)}
    return {"name": change.name, "seconds": change.seconds, **sides}
