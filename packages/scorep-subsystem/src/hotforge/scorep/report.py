"""`scorep.report`: a table, a flame graph and an export, from OTF2 or Cube."""

import importlib.util
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import MissingError, UsageError, files
from hotforge.scorep import calltree, finishing, imbalance, output_folder, spool

_MIN_FRAME_SHARE = 1e-4
"""Frames with less of the whole time are left out of the flame graph, to keep the page light."""


@dataclass(frozen=True)
class Facts:
    """What hotforge knows about a measurement, beyond its events."""

    sink: str | None
    dropped: list[str]
    cut_short: list[str]


@dataclass(frozen=True)
class Report:
    source: Path
    trace: Path | None
    tree: calltree.Node
    regions: list[calltree.Region]
    sink: str | None
    dropped: list[str]
    cut_short: list[str]
    """The processes that were killed or are still running. Their last events are missing."""
    ranks: int | None
    """How many ranks the trace has. None for a profile."""
    imbalances: list[imbalance.Imbalance]
    scratch: tempfile.TemporaryDirectory[str] | None = None
    """Holds the trace of a run that has not finished, for as long as the report lives."""


def read(given: Path) -> Report:
    """Read a measurement's folder, or its .otf2 or .cubex file."""
    given = given.expanduser().resolve()
    paths = [given] if given.is_file() else sorted(given.glob("*"))
    trace, profile = (next((p for p in paths if p.suffix == s), None) for s in (".otf2", ".cubex"))
    unfinished = next((p for p in paths if p.name in (spool.FOLDER, spool.MERGING)), None)
    if not (source := profile or trace or unfinished):
        why = ""
        if any(path.name in ("MANIFEST.md", "scorep.cfg", "traces") for path in paths):
            why = ": Score-P writes them at the end, and its program is running or was killed"
        fix = "give the --out of scorep.run"
        if own := next((p for p in paths if p.name.startswith(output_folder.OF_RANK)), None):
            why, fix = ": without MPI, Score-P writes one for each rank", f"give one, such as {own}"
        raise UsageError(f"{given} holds no trace or profile{why}", fix)
    if profile:
        _require("pycubexr")
    if trace or not profile:
        _require("otf2")
    scratch = None
    if source is unfinished:
        scratch = tempfile.TemporaryDirectory(prefix="hotforge-")
        trace, facts = _recover(source, Path(scratch.name))
    else:
        facts = read_facts(source.parent)
    # Each reader imports a package that only its own format needs.
    by_rank: dict[int, calltree.Node] = {}
    if profile:
        from hotforge.scorep import cube_reading

        tree = cube_reading.call_tree(profile)
    else:
        from hotforge.scorep import otf2_reading

        assert trace
        by_rank = otf2_reading.call_trees(trace)
        tree = calltree.summed(by_rank.values())
    return Report(
        source=source,
        trace=trace,
        tree=tree,
        regions=calltree.regions(tree),
        sink=facts.sink,
        dropped=facts.dropped,
        cut_short=facts.cut_short,
        ranks=len(by_rank) or None,
        imbalances=imbalance.of(by_rank),
        scratch=scratch,
    )


def _require(module: str) -> None:
    if not importlib.util.find_spec(module):
        raise MissingError(f"{module} is not installed", "install hotforge's extra `scorep`")


def _recover(top: Path, scratch: Path) -> tuple[Path, Facts]:
    """Make a trace of what an unfinished run has written, and leave its files as they are."""
    from hotforge.scorep import otf2_writing  # It needs the extra.

    written = otf2_writing.write(str(top), str(scratch / "archive"))
    return scratch / "archive/traces.otf2", Facts("builtin", written.dropped, written.cut_short)


def read_facts(folder: Path) -> Facts:
    """Read what the ranks wrote beside a result. Another tool's result has none."""
    sink, dropped, cut_short = None, set(), []
    for path in sorted(folder.glob(finishing.FACTS.format("*"))):
        try:
            facts = json.loads(path.read_bytes())
            if facts["version"] > finishing.VERSION:
                raise UsageError(f"{path} is of version {facts['version']}", "upgrade hotforge")
            sink = facts["sink"]
            dropped.update(facts["dropped"])
            cut_short += facts.get("cut_short", [])
        except (ValueError, LookupError, TypeError) as error:
            raise UsageError(f"cannot read {path}: {error}", "remove it") from None
    return Facts(sink, sorted(dropped), cut_short)


def write_html(report: Report, path: Path) -> None:
    total = sum(node.inclusive for node in report.tree.children.values())
    data = {
        "title": report.source.parent.name,
        "sink": report.sink,
        "dropped": report.dropped,
        "cut_short": report.cut_short,
        "regions": [[r.name, r.calls, r.inclusive, r.exclusive] for r in report.regions],
        "frames": [
            [node.name, depth, node.calls, node.inclusive]
            for node, depth in calltree.walk(report.tree)
            if node.inclusive >= total * _MIN_FRAME_SHARE
        ],
    }
    page = Path(__file__).with_name("flame.html").read_text(encoding="utf-8")
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.replacing(path) as partial:
        text = page.replace("@DATA@", json.dumps(data).replace("<", "\\u003c"))
        partial.write_text(text, encoding="utf-8")


def write_perfetto(report: Report, path: Path) -> None:
    if not report.trace:
        fix = "measure again with SCOREP_ENABLE_TRACING=true"
        raise UsageError(f"{report.source} is a profile, which has no timeline for Perfetto", fix)
    from hotforge.scorep import perfetto  # It needs the extra.

    path.parent.mkdir(parents=True, exist_ok=True)
    with files.replacing(path) as partial, partial.open("w") as stream:
        perfetto.write(report.trace, stream)
