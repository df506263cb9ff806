"""Makes the last run's build again, with an edit."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hotforge.core import progress
from hotforge.pgo import parallel
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.builders.candidates import ProjectTarget
from hotforge.pgo.builders.target import Baseline
from hotforge.pgo.edits import changes, following
from hotforge.pgo.pipeline import plain as plain_build
from hotforge.pgo.pipeline import stages
from hotforge.pgo.pipeline.last_run import LastRun
from hotforge.pgo.pipeline.plan import Work
from hotforge.pgo.pipeline.stages import Build
from hotforge.pgo.profiles import bundle, functions
from hotforge.pgo.recording.record import Record, Unit
from hotforge.pgo.recording.remaking import Remaker, Replaced
from hotforge.pgo.replacing import interface
from hotforge.pgo.replacing.hot import Candidates
from hotforge.pgo.replacing.new_objects import NewObjects
from hotforge.pgo.sources.snapshot import Source
from hotforge.pgo.toolchains.base import Profiling
from hotforge.pgo.workloads.training import Profile

_log = logging.getLogger(__name__)


class Edited(NamedTuple):
    artifact: Artifact | None
    """None if the edit changes no object."""
    compiled: Sequence[str] = ()
    whole_build: str | None = None
    """Why the project's own build ran."""
    was_trained: bool = False


@contextmanager
def built(
    last: LastRun, winner: Build | None, source: Source, changed: Mapping[str, Path | None]
) -> Iterator[Edited]:
    """By the recipe of the `winner`, or else plainly. The artifact lasts until the block ends."""
    try:
        found = _from_record(last, winner, changed)
    except following.NeedsWholeBuild as why:
        _log.info("the whole project is built, since %s", why)
        with last.project.store.workspace(source.name) as workspace:
            artifact = _whole(last, winner, source, workspace)
            yield Edited(artifact, whole_build=str(why), was_trained=bool(winner))
        return
    yield found


def _whole(last: LastRun, winner: Build | None, source: Source, workspace: Path) -> Artifact:
    target = ProjectTarget(replace(last.project, source=source, workspace=workspace))
    if not winner:
        made = target.build_plain()
        return (
            made.with_build_folder().artifact
            if last.plain.built.artifact.uses_build_folder
            else made.artifact
        )
    work = _training(replace(last.work, target=target))
    recipe = replace(
        winner.recipe, hot={n: p for n, p in winner.recipe.hot.items() if p.form != "merged"}
    )
    return stages.make_candidate(work, plain_build.build_and_run(work).baseline, recipe).artifact


def _training(work: Work) -> Work:
    """Saved counts are of the source before the edit. They serve only where nothing can train."""
    if work.plan.workload.train:
        return replace(work, plan=replace(work.plan, bundle=None, counts=None))
    return replace(work, plan=replace(work.plan, max_stale=1))


def _from_record(last: LastRun, winner: Build | None, changed: Mapping[str, Path | None]) -> Edited:
    record, aside = last.plain.built.assembly.record, last.project.store.run_folder("aside")
    edited = following.files_to_follow(last, changed)
    if edited and last.project.toolchain.language != "C":
        raise following.NeedsWholeBuild("rustc compiles a crate as a whole")
    units = following.with_other_meaning(
        record, following.touched_units(last, edited), edited, aside
    )
    if not units:
        return Edited(None)
    # The links are repeated with the recorded objects first, which may need the old sources.
    binaries, before = following.binaries_with(last, units), [*map(record.recorded_object, units)]
    with changes.applied(edited, aside):
        with record.store.heavy_work(), progress.stage("the edited sources"):
            compiled = partial(record.compile_again, inputs=following.rewritten_headers(record))
            objects = zip(units, before, parallel.each(compiled, units), strict=True)
        new = {unit: after for unit, old, after in objects if after != old}
        if not new or not binaries:
            return Edited(None)
        paths = sorted({unit.path.removeprefix("src/") for unit in new})
        if not winner:
            return Edited(_plainly(last, new, binaries), paths)
        plain = _with_objects(last.plain, new, binaries)
        profile = _profile_if_it_fits(last, winner, plain, new)
        made = stages.make_candidate(_training(last.work), plain, winner.recipe, profile)
        return Edited(made.artifact, paths, was_trained=not profile)


def _plainly(last: LastRun, objects: Mapping[Unit, bytes], binaries: Sequence[str]) -> Artifact:
    assembly = last.plain.built.assembly
    remaker = Remaker(assembly.record, Replaced(assembly.record, objects), keeps_symbols=True)
    plain = map(assembly.recorded.installed.content, binaries)
    (folder := assembly.record.steps.new_folder() / "artifact").mkdir()
    made = dict(zip(binaries, parallel.each(remaker.remade, plain), strict=True))
    return last.plain.built.artifact.with_files(made, folder)


def _with_objects(
    plain: Baseline, objects: Mapping[Unit, bytes], binaries: Sequence[str]
) -> Baseline:
    """The plain build as candidates see it, with the edited sources examined again."""
    old, folder = plain.built.assembly.record, plain.built.assembly.record.steps.new_folder()
    for unit, content in objects.items():
        (folder / unit.name).write_bytes(content)
    record = Record(old.root, old.view, old.store, folder)
    recorded = replace(plain.built.assembly.recorded, record=record)
    sources = plain.hot.sources
    shares = {record.by_name[u.name]: sources[u.name].share for u in objects if u.name in sources}
    again = Candidates(record, recorded.installed, plain.trained).examined(shares).sources
    hot = replace(
        plain.hot,
        sources={n: replace(again.get(n, each), share=each.share) for n, each in sources.items()},
        binaries=list(dict.fromkeys([*plain.hot.binaries, *binaries])),
    )
    assembly = replace(plain.built.assembly, recorded=recorded)
    return replace(plain, built=replace(plain.built, assembly=assembly), hot=hot)


def _profile_if_it_fits(
    last: LastRun, winner: Build, plain: Baseline, objects: Mapping[Unit, bytes]
) -> Profile | None:
    """It is stale once a hot source has a new function, or other branches in one that ran."""
    folder, toolchain = winner.profile_folders[0], winner.recipe.toolchain
    for unit, content in objects.items():
        source = last.plain.hot.sources.get(unit.name)
        if source and interface.of(content).functions - source.functions:
            return None
    profiling = Profiling(profile=folder, lists_functions=True)
    recipe, record = replace(winner.recipe, hot={}), plain.built.assembly.record
    with record.store.heavy_work(), progress.stage("fitting the profile"):
        listing = NewObjects(record, plain.hot, recipe, profiling, last.steps).compile_all()
    ran = functions.trained(
        functions.read(bundle.files_in(folder), toolchain.profiles.llvm_profdata)
    )
    stale, before = (toolchain.profiles.unused(ran, e) for e in (listing, winner.built.listing))
    return Profile(folder, winner.functions) if len(stale) <= len(before) else None
