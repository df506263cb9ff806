"""`scorep.report`: a table, a flame graph and an export, from OTF2 or Cube."""

import importlib.util
import json
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import MissingError, UsageError, files
from hotforge.scorep import calltree, finishing, ranks

_MIN_FRAME_SHARE = 1e-4
"""Of the whole. Thinner frames are left out of the flame graph, to keep the page light."""


@dataclass(frozen=True)
class Report:
    source: Path
    trace: Path | None
    tree: calltree.Node
    regions: list[calltree.Region]
    sink: str | None
    dropped: list[str]


def read(given: Path) -> Report:
    """`given` is a measurement's folder, or its .otf2 or .cubex file."""
    given = given.expanduser().resolve()
    paths = [given] if given.is_file() else sorted(given.glob("*"))
    trace, profile = (next((p for p in paths if p.suffix == s), None) for s in (".otf2", ".cubex"))
    if not (source := profile or trace):
        unfinished = any(path.name.startswith(ranks.SPOOL) for path in paths)
        why = ": its program is still running, or was killed" if unfinished else ""
        raise UsageError(f"{given} holds no trace or profile{why}", "give the --out of scorep.run")
    for module in ["pycubexr"] * bool(profile) + ["otf2"] * bool(trace):
        if not importlib.util.find_spec(module):
            raise MissingError(f"{module} is not installed", "install hotforge's extra `scorep`")
    reader = importlib.import_module(f"hotforge.scorep.{'cube' if profile else 'otf2'}_reading")
    tree = reader.call_tree(source)
    facts = [_facts(path) for path in source.parent.glob(finishing.FACTS.format("*"))]
    dropped = sorted({name for _, names in facts for name in names})
    return Report(
        source, trace, tree, calltree.regions(tree), facts[0][0] if facts else None, dropped
    )


def _facts(path: Path) -> tuple[str, list[str]]:
    try:
        facts = json.loads(path.read_bytes())
        if facts["version"] > finishing.VERSION:
            raise UsageError(f"{path} is of version {facts['version']}", "upgrade hotforge")
        return facts["sink"], facts["dropped"]
    except (ValueError, LookupError, TypeError) as error:
        raise UsageError(f"cannot read {path}: {error}", "remove it") from None


def write_html(report: Report, path: Path) -> None:
    total = sum(node.inclusive for node in report.tree.children.values())
    data = {
        "title": report.source.parent.name,
        "sink": report.sink,
        "dropped": report.dropped,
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
    from hotforge.scorep import otf2_reading

    path.parent.mkdir(parents=True, exist_ok=True)
    with files.replacing(path) as partial, partial.open("w") as stream:
        otf2_reading.write_perfetto(report.trace, stream)
