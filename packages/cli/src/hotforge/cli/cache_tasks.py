"""The cache."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from invoke import Context

from hotforge.cli import contract

if TYPE_CHECKING:
    from hotforge.core.housekeeping import Item

_MEGABYTE = 10**6


@contract.task({"json": contract.JSON_HELP})
def info(_: Context, json: bool = False) -> None:
    """Show where the cache is and what it holds."""
    with contract.running(json) as output:
        from hotforge.core import housekeeping

        output.result(*_summary(housekeeping.contents(), "holds"))


@contract.task(
    {
        "days": "Remove what was not used for this many days. Default: 30.",
        "max_mb": "Then remove the longest unused, down to this many megabytes.",
        "all": "Remove everything.",
        "dry_run": "Show what would go, and remove nothing.",
        "json": contract.JSON_HELP,
    }
)
def prune(
    _: Context,
    days: str = "30",
    max_mb: str | None = None,
    all: bool = False,
    dry_run: bool = False,
    json: bool = False,
) -> None:
    """Remove old entries from the cache. Waits for runs that are using it."""
    with contract.running(json) as output:
        from hotforge.core import housekeeping
        from hotforge.core.settings import convert, number
        from hotforge.pgo.internal_api import checkouts

        age = convert(number, days, "--days") * 86400
        size = None if max_mb is None else int(convert(number, max_mb, "--max-mb") * _MEGABYTE)
        gone = housekeeping.prune(
            max_age=-1 if all else age, max_size=size, dry_run=dry_run, keep=checkouts.holds_work
        )
        output.result(*_summary(gone, "would be rid of" if dry_run else "is rid of"))


def _summary(items: Sequence["Item"], verb: str) -> tuple[dict[str, object], str]:
    from hotforge.core import places

    kinds: dict[str, dict[str, int]] = {}
    for item in sorted(items, key=lambda item: item.kind):
        totals = kinds.setdefault(item.kind, {"entries": 0, "bytes": 0})
        totals["entries"] += 1
        totals["bytes"] += item.size
    path, size = places.cache_root(), sum(item.size for item in items)
    lines = [f"{path} {verb} {len(items)} entries, {size / _MEGABYTE:.1f} MB"]
    lines += [
        f"  {kind:14}{totals['entries']:6}{totals['bytes'] / _MEGABYTE:10.1f} MB"
        for kind, totals in kinds.items()
    ]
    return {"path": path, "entries": len(items), "bytes": size, "kinds": kinds}, "\n".join(lines)
