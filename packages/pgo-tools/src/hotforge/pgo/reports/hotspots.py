"""What a time profile means: how much can be gained, and what to do next."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.lines import findings, remarks
from hotforge.pgo.lines.findings import Finding
from hotforge.pgo.lines.profile import Cause, Line, LineProfile, Loop
from hotforge.pgo.toolchains import processor
from hotforge.pgo.toolchains.recipe import Recipe
from hotforge.pgo.workloads.attribution import STRCMP
from hotforge.pgo.workloads.time_profile import PAGE_FAULTS, Share, TimeProfile, by_part

_NOTABLE_SHARE = 0.15
_GAIN_OF_A_NEW_GCC = 0.04


@dataclass(frozen=True, kw_only=True)
class Hotspots:
    """What `pgo.hotspots` hands back."""

    shares: tuple[Share, ...]
    seconds: float
    sampler: str
    max_speedup: float | None
    """If all the time that a build can reach were gone. None if that is all of it."""
    advice: tuple[str, ...]
    findings: tuple[Finding, ...] = ()
    lines: tuple[Line, ...] = ()
    loops: tuple[Loop, ...] = ()
    calls: tuple[Cause, ...] = ()
    events: Literal["hardware", "simulated"] | None = None
    """Where the lines' mispredictions and cache misses come from, if they have any."""
    report: Path | None = None
    """The annotated source and the flame graph, in HTML."""
    samples: Path | None = None
    """The profile for speedscope or the Firefox Profiler."""


def of(profile: TimeProfile, artifact: Artifact) -> Hotspots:
    return Hotspots(
        shares=profile.shares,
        seconds=profile.seconds,
        sampler=profile.sampler,
        max_speedup=max_speedup(profile, artifact),
        advice=tuple(advice(profile, artifact)),
    )


def with_lines(
    profile: TimeProfile, artifact: Artifact, lines: LineProfile | None, recipe: Recipe
) -> Hotspots:
    """`recipe` is that of the build which was profiled."""
    if not lines:
        return of(profile, artifact)
    has_events = any(each.mispredictions is not None for each in lines.lines)
    return replace(
        of(profile, artifact),
        findings=findings.ranked(lines, [*_options(profile, artifact, lines, recipe)]),
        lines=lines.lines,
        loops=lines.loops,
        calls=lines.calls,
        events="hardware" if has_events else None,
    )


def _options(
    profile: TimeProfile, artifact: Artifact, lines: LineProfile, recipe: Recipe
) -> Iterator[Finding]:
    for part in by_part(profile.shares):
        if "--dependency" in (_next_step(part, artifact) or ""):
            yield Finding(
                place="--dependency",
                share=part.share,
                evidence=f"The time is in {part.name}, which this build does not compile.",
                suggestion="Give that library's source, so that it is trained too.",
            )
        if (
            part.name == PAGE_FAULTS
            and artifact.has_programs
            and "allocator" not in recipe.remedies
        ):
            yield Finding(
                place="--huge-pages",
                share=part.share,
                evidence="The time is in page faults.",
                suggestion="Try that flag of pgo.build, if the program may take more memory.",
            )
    compiler, in_c = (
        recipe.toolchain.compiler,
        sum(e.direct_share for e in lines.lines if e.path.endswith(".c")),
    )
    if in_c > 0.7 and not (compiler.family == "gcc" and compiler.version >= (15,)):
        yield Finding(
            place="--compiler gcc@16",
            share=in_c * _GAIN_OF_A_NEW_GCC,
            evidence="Most of the time is in the project's own C.",
            suggestion="Try that flag of pgo.build, since a new gcc often gains a few percent.",
        )
    vectorised = [e for e in lines.loops if any(remarks.VECTORISED in r for r in e.remarks)]
    if vectorised and not recipe.cpu and processor.has_v3():
        yield Finding(
            place=f"--cpu {processor.V3}",
            share=min(sum(each.share for each in vectorised), 1) / 2,
            evidence=f"Loops such as {vectorised[0].path}:{vectorised[0].line} are vectorised.",
            suggestion="Try that flag for wider vectors, if no older processor must run it.",
        )


def for_metric(profile: TimeProfile, metric: str) -> TimeProfile:
    """Where processor time decides, waiting is no part of the whole."""
    working = 1 - profile.of_kind("waiting")
    if metric != "cpu" or working <= 0:
        return profile
    kept = (each for each in profile.shares if each.kind != "waiting")
    shares = tuple(replace(each, share=each.share / working) for each in kept)
    return replace(profile, shares=shares, seconds=profile.seconds * working)


def _within_reach(profile: TimeProfile, artifact: Artifact) -> float:
    memory = profile.memory_share if artifact.has_programs else 0
    return profile.of_kind("own") + memory + strcmp_share(profile)


def strcmp_share(profile: TimeProfile) -> float:
    return sum(each.share for each in profile.shares if each.name == STRCMP)


def max_speedup(profile: TimeProfile, artifact: Artifact) -> float | None:
    rest = 1 - _within_reach(profile, artifact)
    return 1 / rest if rest >= 0.01 else None


def advice(profile: TimeProfile, artifact: Artifact) -> list[str]:
    """The largest possible gain, and then a next step for each large part that is out of reach."""
    places = ["code that this build compiles", *["allocation"] * artifact.has_programs]
    where = " or in ".join(places + ["strcmp"] * (strcmp_share(profile) >= 0.005))
    limit = max_speedup(profile, artifact)
    bound = f", so no build can be more than {limit:.2f} times as fast" if limit else ""
    sentences = [f"{_within_reach(profile, artifact):.0%} of the time is in {where}{bound}."]
    for part in by_part(profile.shares):
        if part.share >= _NOTABLE_SHARE and (step := _next_step(part, artifact)):
            sentences.append(f"{part.share:.0%} of the time is {step}.")
    return sentences


def _next_step(part: Share, artifact: Artifact) -> str | None:
    name = part.name.partition(".so")[0]
    if name == STRCMP:
        return "in strcmp: in C, pgo.build compares the first bytes without a call"
    if part.kind == "library" and name not in ("libc", "libm", "libstdc++") and name[:3] != "ld-":
        how = "give its source as --dependency" if name[:3] == "lib" else "try pgo.app"
        return f"in {name}, which this build does not compile: {how}"
    if part.kind == "library":
        return f"in the system's {name}, which only fewer calls would shorten"
    if part.kind in ("interpreter", "program"):
        return f"in {name}, which this build does not compile: give the build more of the work"
    if part.kind == "waiting":
        return "spent waiting, which no build shortens"
    if part.name == "kernel":
        return "in system calls, which no build shortens"
    if part.kind in ("allocator", "kernel"):
        where = "the allocator" if part.kind == "allocator" else part.name
        if not artifact.has_programs:
            kind = "wheel" if artifact.is_for_python else "library"
            return f"in {where}, which only the program that loads a {kind} may change"
        return f"in {where}: pgo.build tries a faster allocator"
    return None
