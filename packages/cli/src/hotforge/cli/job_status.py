"""A job tree's status as text."""

from collections.abc import Iterator
from typing import Any

from hotforge.core import files
from hotforge.jobtree.internal_api import describe

_MAX_LINES = 200


def lines_of(found: dict[str, Any]) -> Iterator[str]:
    counts = ", ".join(f"{count} {state}" for state, count in found["counts"].items() if count)
    leader = f", led by {describe(found['leader'])}" if found["leader"] else ""
    yield f"{found['state']}{leader}: {counts}"
    yield from _tree_lines(found["jobs"])
    for message in found["messages"][-20:]:
        yield f"message from job {message['job']}: {message['text']}"
    for failure in found["failures"]:
        yield "\n{name} (job {job}) failed on attempt {attempts}: {message}".format(**failure)
        yield from filter(None, [failure["traceback"].rstrip()])
        if failure["log"]:
            yield f"Log: {failure['log']}"
            yield from (
                f"  | {line}" for line in files.tail(failure["log"], 8000).splitlines()[-20:]
            )


def _tree_lines(jobs: list[dict[str, Any]]) -> Iterator[str]:
    """In a large tree, only what is not done and the jobs above it."""
    follows = {job["follow_on"] for job in jobs}
    by_id = {job["id"]: job for job in jobs}
    children: dict[int | None, list[int]] = {}
    shown = set()
    for job in reversed(jobs):  # A job is always younger than its parent.
        if len(jobs) <= _MAX_LINES or job["state"] != "done" or job["id"] in shown:
            shown |= {job["id"], job["parent"]}
        if job["id"] not in follows:
            children.setdefault(job["parent"], []).append(job["id"])
    pending, lines = [(number, 0) for number in children.get(None, ())], 0
    while pending and lines < _MAX_LINES:
        number, depth = pending.pop()
        job = by_id[number]
        if job["follow_on"]:
            pending.append((job["follow_on"], depth))
        if number in shown:
            lines += 1
            then = "then " if number in follows else ""
            yield f"{'  ' * min(depth, 30)}{then}{job['name']} (job {number}): {job['state']}"
            pending += [(child, depth + 1) for child in children.get(number, ())]
    if lines < len(jobs):
        yield f"... and {len(jobs) - lines} more jobs, which --json lists"
