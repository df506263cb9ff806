"""The few places where a change could gain most, each with its evidence and one thing to try."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from hotforge.pgo.lines import remarks
from hotforge.pgo.lines.profile import LONGEST_LOOP, Line, LineProfile, Loop

MAX_FINDINGS = 10
_MIN_SHARE = 0.015
_MISPREDICTION_SECONDS, _CACHE_MISS_SECONDS = 4e-9, 10e-9
"""Rough prices, which only decide whether such events explain a place's time."""
_SLOW_SECONDS = 2e-9
_LONG_SCAN = 1000
_MIN_KERNEL_SECONDS = 0.003
"""The kernel's time is sampled only at its ticks, and one or two of those are chance."""
_FOR_CALLS = {
    "allocator": "Allocate once and reuse the block, or take these objects from a pool.",
    "string": "Keep the length or the result, or work on the data where it is, without a copy.",
    "python": "Make fewer Python objects here, or keep what is looked up between calls.",
    "library": "Call it less often, with more work each time, or keep its results.",
    "system call": "Read or write larger blocks, so that there are fewer system calls.",
    "page faults": "Reuse this memory, or touch less of it: each new page costs a fault.",
}


@dataclass(frozen=True, kw_only=True)
class Finding:
    place: str
    """As FILE:LINE in FUNCTION, or the flag that would help."""
    share: float
    """The part of the time that it could take away."""
    evidence: str
    suggestion: str
    path: str = ""
    line: int = 0
    max_speedup: float = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "max_speedup", 1 / max(1 - self.share, 0.01))

    def __str__(self) -> str:
        gain = f"at most {self.max_speedup:.2f} times as fast"
        return f"{self.place} ({self.share:.0%}, {gain}). {self.evidence} {self.suggestion}"


def ranked(profile: LineProfile, options: Sequence[Finding]) -> tuple[Finding, ...]:
    """`options` are those of flags, which take their places among the others."""
    found = [*_in_calls(profile), *_in_own_code(profile), *options]
    kept = sorted((e for e in found if e.share >= _MIN_SHARE), key=lambda each: -each.share)
    return tuple(kept[:MAX_FINDINGS])


def _finding(line: Line, share: float, evidence: Sequence[str], suggestion: str) -> Finding:
    place = f"{line.path}:{line.line} in {line.function}" if line.path else line.function
    return Finding(
        place=place,
        share=share,
        evidence=" ".join(filter(None, evidence)),
        suggestion=suggestion,
        path=line.path,
        line=line.line,
    )


def _in_calls(profile: LineProfile) -> Iterator[Finding]:
    for line in profile.lines:
        for kind, suggestion in _FOR_CALLS.items():
            causes = [each for each in line.causes if each.kind == kind]
            share = sum(each.share for each in causes)
            least = _MIN_KERNEL_SECONDS if kind in ("system call", "page faults") else 0
            if share * profile.seconds > least:
                evidence = [
                    f"The time is in {' and '.join(map(str, causes[:2]))}.",
                    _how_often(line),
                ]
                yield _finding(line, share, evidence, suggestion)


def _how_often(line: Line) -> str:
    return f"The line runs {line.runs:,} times." if line.runs else ""


def _own_share(line: Line) -> float:
    return sum(each.share for each in line.causes if each.kind == "own")


def _in_own_code(profile: LineProfile) -> Iterator[Finding]:
    """Lines count together if they are in one innermost loop, or else in one short function."""
    groups = defaultdict[Loop | tuple[str, str, int], list[Line]](list)
    for line in sorted(filter(_own_share, profile.lines), key=_own_share, reverse=True):
        around = (
            e for e in profile.loops if e.path == line.path and e.line <= line.line <= e.last_line
        )
        near = (
            key
            for key in groups
            if isinstance(key, tuple) and key[:2] == (line.path, line.function)
            if abs(key[2] - line.line) < LONGEST_LOOP / 2
        )
        loop = min(around, key=lambda each: each.last_line - each.line, default=None)
        groups[loop or next(near, (line.path, line.function, line.line))].append(line)
    for key, lines in groups.items():
        yield _of_group(lines, key if isinstance(key, Loop) else None, profile)


def _of_group(lines: Sequence[Line], loop: Loop | None, profile: LineProfile) -> Finding:
    share, hottest = sum(map(_own_share, lines)), lines[0]
    seconds, numbers = share * profile.seconds, [each.line for each in lines]
    rounds = hottest.runs or (loop and loop.rounds) or max(each.runs or 0 for each in lines)
    what = f"Lines {min(numbers)} to {max(numbers)} run" if len(lines) > 1 else "The line runs"
    what = f"The loop at line {loop.line} runs" if loop else what
    evidence = [
        f"{what} {rounds:,} times, at {seconds / rounds * 1e9:.1f} ns each." if rounds else ""
    ]
    if callee := next((e.name for e in hottest.causes if e.kind == "own"), ""):
        evidence.append(f"The time is in `{callee}`.")
    why, suggestion = next(_explanations(lines, loop, seconds, rounds or 0))
    if not any(evidence) and not why:
        why = "The time is in its own instructions."
    return _finding(hottest, share, [*evidence, why], suggestion)


def _explanations(
    lines: Sequence[Line], loop: Loop | None, seconds: float, rounds: int
) -> Iterator[tuple[str, str]]:
    """Each with what to try, the best founded first."""
    if loop and loop.starts and loop.starts > 100 and rounds / loop.starts > _LONG_SCAN:
        yield (
            f"That is {rounds // loop.starts:,} rounds for each of its {loop.starts:,} starts.",
            "If it searches, keep a hash table or another index. If not, do less in each round.",
        )
    misses = sum(each.cache_misses or 0 for each in lines)
    wrong = sum(each.mispredictions or 0 for each in lines)
    without_branch = (
        "Compute the choice without a branch, or decide for several elements at once, such as "
        "8 bytes in one word."
    )
    if misses * _CACHE_MISS_SECONDS > max(0.3 * seconds, wrong * _MISPREDICTION_SECONDS):
        worst = max(lines, key=lambda each: each.cache_misses or 0)
        yield (
            f"It misses the cache {misses:,} times, most often in line {worst.line}.",
            "Keep what is read together side by side, make it smaller, or prefetch it.",
        )
    if wrong * _MISPREDICTION_SECONDS > 0.3 * seconds:
        worst = max(lines, key=lambda each: each.mispredictions or 0)
        yield f"{wrong:,} branches are mispredicted, most in line {worst.line}.", without_branch
    is_slow = bool(rounds) and seconds / rounds > _SLOW_SECONDS
    even = max(lines, key=lambda each: each.even_branches)
    if even.mispredictions is None and is_slow and even.even_branches > rounds / 3:
        yield (
            f"A branch in line {even.line} goes both ways, and may be hard to predict.",
            without_branch,
        )
    for remark in (each for line in lines[:3] for each in line.remarks):
        if remarks.NOT_INLINED in remark and not is_slow:
            yield remark, "Move its common case into the caller, or into a static inline function."
    for remark in loop.remarks if loop else ():
        if remarks.NOT_VECTORISED in remark and not is_slow:
            yield remark, _for_loop(remark)
    if is_slow and lines[0].mispredictions is None and len(lines) <= 3:
        yield (
            "That is long for so little code, so it probably waits for memory or for a branch.",
            "Give --simulate to pgo.hotspots, which tells the two apart.",
        )
    if is_slow and len(lines) <= 3 and lines[0].mispredictions is not None:
        yield (
            "Neither branches nor the last cache explain that, so each step may wait for the last.",
            "Shorten the chain of loads that depend on each other, or follow two chains at once.",
        )
    yield "", "Run it less often: keep its results, stop earlier, or use a better data structure."


def _for_loop(remark: str) -> str:
    if re.search("leaves early|not known", remark):
        return "If it searches or compares, take 8 bytes at a time, or use memchr or memcmp."
    if "earlier one writes" in remark:
        return "Mark the pointers `restrict`, or keep the values in local variables."
    return "Move that part out of the loop, or give the loop fewer rounds."
