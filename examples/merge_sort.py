"""Sorts the lines of a file as a tree of jobs. Kill it at any point, and start it again."""

import argparse
import heapq
import shutil
from pathlib import Path

from hotforge import jobtree
from hotforge.jobtree import Context, Function, Promise


def sort(job: Context, source: Path, start: int, end: int, chunk: int) -> Path | Promise[Path]:
    """Sorts the lines that start in that range of bytes into a file in the parent's folder."""
    target = job.parent_dir / f"{start}-{end}"
    if end - start > chunk:
        middle = (start + end) // 2
        halves = [
            job.add_child(Function(sort, source, *half, chunk))
            for half in ((start, middle), (middle, end))
        ]
        return job.set_follow_on(Function(merge, halves, target))
    lines = []
    with source.open("rb") as stream:
        if start:
            stream.seek(start - 1)
            stream.readline()
        while stream.tell() < end:
            lines.append(stream.readline().removesuffix(b"\n") + b"\n")
    target.write_bytes(b"".join(sorted(lines)))
    return target


def merge(job: Context, halves: list[Path], target: Path) -> Path:
    with halves[0].open("rb") as left, halves[1].open("rb") as right, target.open("wb") as merged:
        merged.writelines(heapq.merge(left, right))
    return target


def whole(job: Context, source: Path, target: Path, chunk: int) -> Promise[Path]:
    result = job.add_child(Function(sort, source, 0, source.stat().st_size, chunk))
    return job.set_follow_on(Function(deliver, result, target))


def deliver(job: Context, result: Path, target: Path) -> Path:
    return shutil.copyfile(result, target)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--store", default="sort-jobs")
    parser.add_argument("--chunk", type=int, default=1 << 20, help="bytes that one job sorts")
    args = parser.parse_args()
    print(jobtree.run(Function(whole, args.source, args.target, max(args.chunk, 1)), args.store))
