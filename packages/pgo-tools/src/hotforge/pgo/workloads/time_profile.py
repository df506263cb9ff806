"""Where a workload's time goes on one build."""

import mmap
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from hotforge.core import HotforgeError, cache, progress
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.monitor import sampling
from hotforge.pgo.monitor.launcher import Monitor, Usage
from hotforge.pgo.monitor.sampling import Sampler
from hotforge.pgo.profiles.functions import demangled
from hotforge.pgo.workloads import attribution
from hotforge.pgo.workloads.attribution import Place
from hotforge.pgo.workloads.shell import Running, Workload, counting_folder

PAGE_FAULTS = "page faults"

_MAX_FUNCTIONS = 200
_UNSAMPLED_SHARE = 0.3
"""If the timer's samples miss more than this of the time in user mode, the gap is shown."""


@dataclass(frozen=True)
class Share:
    name: str
    kind: str
    """own, library, allocator, interpreter, program, kernel, waiting or other."""
    share: float
    file: str = ""


@dataclass(frozen=True, kw_only=True)
class TimeProfile:
    """The shares add up to 1, and the largest comes first."""

    shares: tuple[Share, ...]
    seconds: float
    """The processor time of all processes, and the time in which none was ready to run."""
    sampler: str
    by_function: Mapping[tuple[str, str], float] = field(default_factory=dict, repr=False)
    """The seconds in each of the build's functions, by its binary and its symbol."""

    by_offset: Mapping[tuple[str, int], int] = field(default_factory=dict, repr=False)
    """The microseconds at each place in the build's binaries."""

    def of_kind(self, *kinds: str) -> float:
        return sum(each.share for each in self.shares if each.kind in kinds)

    @property
    def page_fault_share(self) -> float:
        return sum(each.share for each in self.shares if each.name == PAGE_FAULTS)

    @property
    def memory_share(self) -> float:
        return self.of_kind("allocator") + self.page_fault_share


def by_part(shares: Sequence[Share]) -> list[Share]:
    """The shares, with the functions of each of the build's binaries as one."""
    totals: dict[tuple[str, str], float] = defaultdict(float)
    for each in shares:
        totals[each.file if each.kind == "own" else each.name, each.kind] += each.share
    return sorted((Share(*key, share) for key, share in totals.items()), key=lambda e: -e.share)


def take(
    workload: Workload, artifact: Artifact, store: cache.Cache, *, is_brief: bool = False
) -> TimeProfile:
    """Run the training, or else the evaluation. With a server, that alone is profiled.

    A run that `is_brief` is sampled more often, or a source with 1% of its time would go unseen.
    """
    found = by_symbol(workload, artifact, store, is_brief=is_brief)
    named = zip(found.shares, demangled([each.name for each in found.shares]), strict=True)
    return replace(found, shares=tuple(replace(each, name=name) for each, name in named))


def by_symbol(
    workload: Workload, artifact: Artifact, store: cache.Cache, *, is_brief: bool = False
) -> TimeProfile:
    """As `take`, with the functions named as the linker names them."""
    with (
        progress.stage("time profile"),
        store.heavy_work(),
        workload.installed(artifact, store) as build,
        workload.exclusive_use(store),
        counting_folder(store) as folder,
        build.in_use() as running,
    ):
        *better, last = sampling.available(store, running.view, folder, is_brief=is_brief)
        for sampler in better:
            try:
                return _sample(running, sampler)
            except HotforgeError:  # If the cause is a command's, it shows again below.
                continue
        return _sample(running, last)


def run_under(running: Running, watcher: Monitor) -> None:
    """Run the training, or else the evaluation. With a server, that alone is watched."""
    workload = running.build.workload
    with running.serving(watcher):
        for command in workload.train or workload.evaluate:
            monitor = running.monitor(traces=False) if workload.server else watcher
            running.build.require_success(
                "training for the time profile", running.run(command, monitor)
            )


def _sample(running: Running, sampler: Sampler) -> TimeProfile:
    run_under(running, sampler)
    build = running.build
    places, by_offset = Counter[Place](), dict[tuple[str, int], int]()
    for path, samples in sampler.samples().items():
        if name := running.binary_at(path):
            places += attribution.of_own_binary(name, build.artifact.unstripped(name), samples)
            by_offset |= {(name, offset): time for offset, time in samples.items()}
        else:
            places += attribution.of_other_file(path, samples)
    seconds = _in_user_mode(_merged(places), sampler)
    seconds |= _outside_user_mode(sampler.usage, sum(seconds.values()))
    total = sum(seconds.values()) or 1e-9
    ranked = sorted(filter(seconds.__getitem__, seconds), key=lambda place: -seconds[place])
    return TimeProfile(
        shares=tuple(
            Share(
                place.name,
                place.kind,
                seconds[place] / total,
                place.file.removeprefix(f"{build.folder}/"),
            )
            for place in ranked
        ),
        seconds=total,
        sampler=sampler.name,
        by_offset=by_offset,
        by_function={(p.file, p.name): time / 1e6 for p, time in places.items() if p.kind == "own"},
    )


def _merged(places: Counter[Place]) -> Counter[Place]:
    """One place for the allocator, and one for the coldest functions of each binary."""
    found = Counter[Place]()
    for rank, (place, microseconds) in enumerate(places.most_common()):
        if place.kind == "allocator":
            place = place._replace(file="")
        elif place.kind == "own" and rank >= _MAX_FUNCTIONS:
            place = place._replace(name="other functions")
        found[place] += microseconds
    return found


def _in_user_mode(places: Counter[Place], sampler: Sampler) -> dict[Place, float]:
    """The timer counts whole ticks of the kernel, so its samples give only the proportions."""
    seconds = {place: microseconds / 1e6 for place, microseconds in places.items()}
    sampled, actual = sum(seconds.values()), sampler.usage.user_seconds
    if sampler.name != "timer":
        return seconds
    if sampled <= actual * (1 - _UNSAMPLED_SHARE):
        return seconds | {
            Place("other", "not sampled, such as static programs", ""): actual - sampled
        }
    return {place: each * actual / sampled for place, each in seconds.items()}


def _outside_user_mode(usage: Usage, in_user_mode: float) -> dict[Place, float]:
    """The kernel's time and the waiting. Page faults are counted, and charged what one costs."""
    processor = usage.user_seconds + usage.system_seconds
    kernel = max(processor - in_user_mode, 0)
    faults = min(kernel, usage.page_faults * _seconds_per_page_fault())
    return {
        Place("kernel", PAGE_FAULTS, ""): faults,
        Place("kernel", "kernel", ""): kernel - faults,
        Place("waiting", "waiting", ""): usage.idle_seconds,
    }


def _seconds_per_page_fault(pages: int = 2048) -> float:
    started = time.thread_time()
    for _ in range(pages // 128):  # Each is too small for a huge page.
        with mmap.mmap(-1, 128 * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE) as memory:
            memory[:: mmap.PAGESIZE] = b"x" * 128
    return (time.thread_time() - started) / pages
