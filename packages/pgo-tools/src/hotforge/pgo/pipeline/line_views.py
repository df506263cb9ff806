"""Takes the profile by lines, of the plain build for `pgo.hotspots` and of a winner."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from hotforge.core import HotforgeError, MissingError, progress
from hotforge.core.errors import DiskFullError
from hotforge.pgo import parallel, toolchains
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.builders.target import Baseline
from hotforge.pgo.lines import counts, profile, stacks, symbolizing, tables
from hotforge.pgo.lines.counts import Count
from hotforge.pgo.lines.profile import LineProfile
from hotforge.pgo.lines.source_files import SourceFiles
from hotforge.pgo.lines.stacks import Samples
from hotforge.pgo.lines.tables import Tables
from hotforge.pgo.monitor.sampling import Stack
from hotforge.pgo.pipeline import stages
from hotforge.pgo.pipeline.plan import Work
from hotforge.pgo.pipeline.stages import Build
from hotforge.pgo.pipeline.standings import summary
from hotforge.pgo.replacing.hot import Candidates
from hotforge.pgo.toolchains.gcc import Gcc
from hotforge.pgo.toolchains.recipe import Recipe
from hotforge.pgo.workloads.time_profile import TimeProfile

STAGE = "hot lines"
_SHARE_WITH_LINES = 0.95
_log = logging.getLogger(__name__)


@progress.stage(STAGE)
def of_plain_build(
    work: Work, plain: Baseline, time: TimeProfile, *, simulates: bool
) -> LineProfile:
    artifact, recorded = plain.built.artifact, plain.built.assembly.recorded
    samples = _sampled(work, artifact, time, simulates=simulates)
    candidates = Candidates(recorded.record, recorded.installed, plain.trained)
    seconds = tables.seconds_by_function(samples, artifact)
    with work.store.heavy_work():
        hot = candidates.examined(candidates.by_time(seconds, _SHARE_WITH_LINES), instruments=False)
        with_lines = partial(
            tables.of_plain_build, recorded.record, recorded.installed, hot, samples
        )
        counted = partial(_counted, work, replace(plain, hot=hot))
        found, runs = parallel.both(with_lines, counted)
    return _charged(work, plain, artifact, samples, found, runs, time)


def of_winner(
    work: Work, plain: Baseline, winner: Build, tried: Sequence[Recipe], time: TimeProfile
) -> LineProfile | None:
    """A report is worth having without it. The counts are those of gcc's training, if any."""
    try:
        with progress.stage(STAGE):
            samples = _sampled(work, winner.artifact, time, simulates=False)
            by_gcc = [each for each in tried if isinstance(each.toolchain, Gcc)]
            has_training = by_gcc and work.plan.workload.train and not work.plan.bundle
            found, runs = parallel.both(
                partial(tables.of_candidate, winner.built.assembly, winner.linked, samples),
                lambda: _counts_of(work, plain, by_gcc[0]) if has_training else [],
            )
            return _charged(work, plain, winner.artifact, samples, found, runs, time)
    except DiskFullError:
        raise
    except HotforgeError as error:
        _log.warning("the report has no hot lines: %s", summary(error))
        return None


def _sampled(work: Work, artifact: Artifact, time: TimeProfile, *, simulates: bool) -> Samples:
    """A static program cannot load the sampler of callers, so the time profile's samples serve."""
    found = stacks.take(work.plan.workload, artifact, work.store, simulates=simulates)
    unseen = {binary for binary, _ in time.by_offset} - found.binaries
    for (binary, offset), microseconds in time.by_offset.items():
        if binary in unseen:
            found.stacks[Stack("user", ((binary, offset),))] += microseconds
    return found._replace(binaries=found.binaries | unseen)


def _counted(work: Work, plain: Baseline) -> list[Count]:
    """Unoptimised code compiles fastest, and has each line's exact count."""
    if not plain.hot.sources or work.plan.space.baseline.language != "C":
        return []
    try:
        own = work.plan.space.baseline
        with suppress(MissingError):
            own = own if isinstance(own, Gcc) else toolchains.find("gcc")
        recipe = Recipe(own, ("-O0" if plain.is_brief else "-O1",))
        return _counts_of(work, plain, recipe) if isinstance(own, Gcc) else []
    except DiskFullError:
        raise
    except HotforgeError as error:
        _log.warning("the lines have no counts: %s", summary(error))
        return []


def _counts_of(work: Work, plain: Baseline, recipe: Recipe) -> list[Count]:
    counted, built = stages.trained(work, plain, recipe)
    return counts.read(
        recipe.toolchain.compiler.cc, counted.folder, built.listing.notes, work.store
    )


def _charged(
    work: Work,
    plain: Baseline,
    artifact: Artifact,
    samples: Samples,
    found: Tables,
    runs: Sequence[Count],
    time: TimeProfile,
) -> LineProfile:
    recorded, places = plain.built.assembly.recorded, (p for s in samples.stacks for p in s.frames)
    frames = symbolizing.frames_at(places, artifact, samples.binaries, found.binaries, work.store)
    files = SourceFiles(recorded.record, recorded.record.root / "src" / recorded.subdirectory)
    working = max(1 - time.of_kind("waiting"), 0.01)
    return profile.of(samples, frames, files, runs, found.remarks, working)
