"""Builds a project plainly, to find benchmarks or tests that really run on it."""

import logging
import os
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hotforge.core import CommandError, HotforgeError, UsageError
from hotforge.core.errors import DiskFullError
from hotforge.pgo.artifacts import elf
from hotforge.pgo.builders import offers
from hotforge.pgo.builders.candidates import ProjectTarget
from hotforge.pgo.builders.offers import Kind, Offer
from hotforge.pgo.builders.project import Project
from hotforge.pgo.builders.target import Built
from hotforge.pgo.monitor.launcher import UnconfinedError
from hotforge.pgo.pipeline.plan import Work
from hotforge.pgo.pipeline.standings import summary
from hotforge.pgo.sources import listing
from hotforge.pgo.workloads import observation, time_profile
from hotforge.pgo.workloads.shell import Workload
from hotforge.pgo.workloads.time_profile import TimeProfile

_MAX_PROGRAMS = 12
_GIVE_TRAINING = "give a command that does typical work: --train 'PROGRAM typical-input'"
_COMPILER = re.compile(r"cc1(plus)?|f951|collect2|clang-\d+|ld\.lld|rustc")

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Training:
    kind: Kind
    offer: Offer
    """With the commands that ran."""
    profile: TimeProfile
    refusals: Sequence[str]
    """Why others, which would have been preferred, are not used."""
    unreached: Collection[str]
    """The delivered programs and libraries that the commands never run."""


def find(folder: Path, names: Sequence[str], work: Work, project: Project) -> Training:
    """The benchmarks, or else the tests. `names` has the files of the project in `folder`."""
    refusals = list[str]()
    for number, (kind, offer) in enumerate(_offers(folder, names, project)):
        options = (*offer.option, *project.options)
        asked = replace(project, options=options, also_build=offer.also_build, is_confined=True)
        asked = replace(asked, workspace=project.workspace / str(number))
        try:
            build = ProjectTarget(asked).build_plain().with_build_folder()
        except UnconfinedError as error:
            raise UnconfinedError(error.cause, _GIVE_TRAINING) from None
        except HotforgeError as error:
            if isinstance(error, DiskFullError) or not (offer.option or offer.also_build):
                raise
            refusals.append(f"the {kind} do not build: {summary(error)}")
            continue
        record = build.assembly.record
        copy = Path(record.view.seen(record.root / "src" / project.source.subdirectory))
        trial = _Trial(
            work, replace(work.plan.workload, cwd=copy, is_confined=True), build, refusals
        )
        if commands := trial.commands_that_run(kind, offer.commands):
            workload = replace(trial.workload, train=commands)
            return Training(
                kind=kind,
                offer=replace(offer, option=options, commands=commands),
                profile=time_profile.take(workload, build.artifact, work.store),
                refusals=list(dict.fromkeys(refusals)),
                unreached={*build.artifact.native} - trial.reached,
            )
    reasons = "".join(f"\n  {each}" for each in dict.fromkeys(refusals))
    raise UsageError(
        f"{folder} has no benchmark, test or script like train.sh to train on{reasons}",
        _GIVE_TRAINING,
    )


def _offers(folder: Path, names: Sequence[str], project: Project) -> Iterator[tuple[Kind, Offer]]:
    """Each may cost a build. The last needs nothing beyond the project's usual one."""
    benchmarks, tests = (project.system.offer(folder, names, k) for k in ("benchmarks", "tests"))
    code = (name for name in names if os.path.splitext(name)[1] in listing.NATIVE)
    if benchmarks != Offer() or any(map(offers.BENCHMARK.search, code)):
        yield "benchmarks", benchmarks
    yield "tests", tests
    if tests.option or tests.also_build:
        yield "tests", Offer()


@dataclass(frozen=True)
class _Trial:
    work: Work
    workload: Workload
    build: Built
    refusals: list[str]
    """It gets the reason for each command that does not serve."""
    reached: set[str] = field(default_factory=set)
    """It gets the delivered binaries that the other commands run."""

    def commands_that_run(self, kind: Kind, declared: Sequence[str]) -> tuple[str, ...]:
        """Meson alone knows a benchmark's arguments, so what the project declares comes first."""
        for command in declared:
            if not (refusal := self._refusal(command)):
                return (command,)
            self.refusals.append(refusal)
            has_failures = kind == "tests" and refusal.startswith(f"`{command}` failed")
            if has_failures and not self._refusal(lenient := f"{command} || true"):
                return (lenient,)
        programs = map(shlex.quote, self._programs(kind)[:_MAX_PROGRAMS])
        tried = {each: self._refusal(each) for each in programs}
        self.refusals.extend(filter(None, tried.values()))
        return tuple(each for each, refusal in tried.items() if not refusal)

    def _programs(self, kind: Kind) -> list[str]:
        """The programs that are named like that kind, or are made from files that are."""
        wanted = offers.TEST if kind == "tests" else offers.BENCHMARK
        record, found = self.build.assembly.record, set()
        for link in record.links:
            own = [arg for arg in link.call.words if arg.endswith((".o", ".c", ".cc", ".cpp"))]
            paths = [link.output, *(record.place(link.call.process, each) for each in own[:1])]
            inside = (os.path.relpath(each, record.root) for each in paths)
            if not elf.is_library(link.output) and any(map(wanted.search, inside)):
                found.add(os.path.basename(link.output))
        with self.workload.installed(self.build.artifact, self.work.store) as installed:
            # Another program of that name on PATH must not be started in its place.
            on_path = {p.name for p in installed.installation.binaries().values() if _is_on_path(p)}
        return sorted(found & on_path)

    def _refusal(self, command: str) -> str | None:
        _log.info("trying %s", command)
        artifact, workload = self.build.artifact, replace(self.workload, train=(command,))
        try:
            seen = observation.observe(
                workload, artifact, "plain", self.work.store, self.work.plan.method
            )
        except DiskFullError:
            raise
        except CommandError as error:
            return f"`{command}` {_how_it_ended(error)}"
        except HotforgeError as error:
            return f"`{command}`: {summary(error)}"
        if any(_COMPILER.fullmatch(os.path.basename(path)) for path in seen.opened):
            return f"`{command}` compiles each time that it runs"
        if not seen.trained:
            return f"`{command}` runs nothing that the project builds"
        reaches = artifact.with_copies(seen.trained) & {*artifact.native}
        if artifact.native and not reaches and not artifact.static_libraries():
            return f"`{command}` runs none of the programs and libraries that are delivered"
        self.reached.update(reaches)
        return None


def _is_on_path(binary: Path) -> bool:
    return binary.parent.name in ("bin", "sbin")


def _how_it_ended(error: CommandError) -> str:
    first, *rest = error.cause.splitlines()
    said = [line.strip(" |") for line in rest if line.startswith("  | ")]
    return ": ".join([first.rstrip(":").partition("plain build ")[2] or first, *said[-1:]])
