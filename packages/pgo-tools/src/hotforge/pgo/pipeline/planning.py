"""Turns the settings of `pgo.build`, and what the machine has, into plans."""

import logging
import math
import os
import re
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from hotforge.core import MissingError, UsageError, cache
from hotforge.core.errors import collect_missing, lacking_programs, raise_missing, suggest
from hotforge.pgo import builders, cross
from hotforge.pgo.benchmark.comparison import DEFAULT_BUDGET
from hotforge.pgo.benchmark.meter import Method
from hotforge.pgo.builders.dependencies import Dependency
from hotforge.pgo.builders.system import System
from hotforge.pgo.cross import Cross
from hotforge.pgo.pipeline import compilers, manylinux
from hotforge.pgo.pipeline.collected import Collected
from hotforge.pgo.pipeline.plan import Plan, method_of, server_of, tolerances_of
from hotforge.pgo.profiles import bundle as bundles
from hotforge.pgo.profiles import publishing
from hotforge.pgo.profiles.bundle import RETRAIN, Bundle
from hotforge.pgo.python import interpreter
from hotforge.pgo.python.interpreter import Interpreter
from hotforge.pgo.python.venvs import Packages
from hotforge.pgo.settings import BuildSettings, DependencySettings
from hotforge.pgo.sources import listing
from hotforge.pgo.sources import location as locations
from hotforge.pgo.sources.location import Location
from hotforge.pgo.sources.snapshot import Source
from hotforge.pgo.transforms import TRANSFORMS
from hotforge.pgo.workloads.shell import Workload
from hotforge.probes.internal_api import numbers

PLAIN_FOLDER = "plain"
DEFAULT_SEARCH_SECONDS = 15 * 60.0
_COMPARISON_SHARE = 0.15
"""The share of a search's budget that goes to measuring the winner afresh."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Planned:
    system: System | None
    """None for source that has not been fetched."""
    plans: list[Plan]
    """One for each Python, the oldest first."""
    out: Path
    notes: list[str]


def make(
    settings: BuildSettings,
    location: Location,
    folder: Path | None,
    bundle: Bundle | None,
    counts: Collected | None = None,
    *,
    wants_verdict: bool = True,
) -> Planned:
    """Check all that can be checked. `folder` is the project's, if its source is at hand."""
    _require_consistent(settings)
    method, search_seconds = _time_allowed(settings)
    server = server_of(settings.serve, settings.ready)
    tolerances, out = tolerances_of(settings), output_folder(settings.out)
    requirements = tuple(each for text in settings.requires for each in _requirements(text))
    system = _system(settings, location, folder)
    settings, notes = manylinux.applied(settings, system, folder, bundle)
    if target := cross.of(settings.target, settings.runner):
        _require_possible_for(target, settings, system, bundle)
    missing: list[MissingError] = []
    pythons = {}
    for name in settings.python or [""]:
        with collect_missing(missing):
            python = interpreter.find(name)
            pythons[python.executable] = python
    with collect_missing(missing):
        if bundle:
            space, about_baseline = compilers.saved_space(settings, bundle, folder or Path.cwd())
            notes += about_baseline
        elif counts:
            space = compilers.counted_space(settings, counts.build, system, folder)
            notes += counts.notes
        else:
            space = compilers.search_space(settings, system, folder)
    if location.kind == "git" and not shutil.which("git"):
        missing.append(MissingError("there is no git to fetch the source with", "install git"))
    missing += lacking_programs(system.programs(folder) if system and folder else {})
    packaging = compilers.requested_transforms(settings, optimisations=False)
    optimisations = compilers.requested_transforms(settings, optimisations=True)
    for name in TRANSFORMS.keys() & {
        *packaging,
        *optimisations,
        *(bundle.transforms if bundle else ()),
    }:
        with collect_missing(missing):
            TRANSFORMS[name].require_tools()
        if system:
            TRANSFORMS[name].require_fitting(system.makes)
    raise_missing(missing)

    local_state = [listing.content_key(Path(each)) for each in requirements if os.path.isabs(each)]
    variant = os.urandom(8).hex() if settings.fresh else cache.key(local_state)
    plans, is_wheel = list[Plan](), bool(system and system.makes.is_for_python)
    for python in sorted(pythons.values(), key=lambda each: numbers(each.version)):
        if system:
            _require_fitting(settings, system, python, bundle, out / location.name())
            if counts and counts.build.python_abi != (python.abi if is_wheel else None):
                theirs = counts.build.python_abi or "no Python"
                raise UsageError(
                    f"the counts are from {counts.build}, which was built for {theirs}",
                    "give the --python and --system that pgo.instrument was given",
                )
            if settings.keep_plain:
                system.makes.require_replaceable(out / PLAIN_FOLDER / location.name())
        workload = Workload(
            train=settings.train,
            held_out=settings.eval,
            check=settings.check,
            server=server,
            cwd=Path.cwd(),
            timeout=settings.timeout,
            packages=Packages(python, requirements, settings.no_isolation, variant),
        )
        plans.append(
            Plan(
                space=space,
                workload=workload,
                tolerances=tolerances,
                method=method,
                search_seconds=0 if plans else search_seconds,
                packaging=packaging,
                bundle=bundle,
                counts=counts,
                max_stale=settings.max_stale,
                test_timeout=settings.test_timeout
                if settings.tests is not False and not settings.check
                else None,
                wants_verdict=wants_verdict,
                fresh=settings.fresh,
                tests_unconfined=bool(settings.tests),
                races_all=settings.race,
            )
        )
    return Planned(system, plans, out, notes)


def read_bundle(name: str) -> Bundle:
    """The bundle in a file or at a published URL."""
    if not publishing.is_published(name):
        return bundles.read(Path(name).expanduser())
    with tempfile.TemporaryDirectory() as folder:
        return bundles.read(publishing.fetch(name, Path(folder)))


def output_folder(name: str) -> Path:
    out = Path(name).expanduser().resolve()
    nearest = next(each for each in (out, *out.parents) if os.path.exists(each))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise UsageError(f"{nearest} is not a folder that you can write to", "choose another --out")
    return out


def require_training(settings: BuildSettings) -> None:
    if not settings.train and not settings.profile and not settings.counts:
        raise UsageError(
            "there is nothing to train on",
            "give --train CMD, --counts FOLDER or --profile BUNDLE, "
            "or write the settings with `hotforge init`",
        )
    if settings.counts and settings.profile:
        raise UsageError("a bundle has its counts already", "leave out --counts or --profile")
    if settings.counts and not settings.train and settings.bolt:
        raise UsageError("BOLT needs a training of its own", "add --train CMD, or give --no-bolt")
    if settings.counts and not settings.train and not settings.eval and settings.tune:
        raise UsageError("--tune needs something to time", "give --eval CMD")


def _require_possible_for(
    target: Cross, settings: BuildSettings, system: System | None, bundle: Bundle | None
) -> None:
    """Refuse what needs timings, or tools that exist only for this machine's processor."""
    if system and (system.makes.is_for_python or system.has_own_compiler):
        cause = (
            f"--target is for CMake, Meson, Make and autotools, and this is a {system.name} build"
        )
        raise UsageError(cause, "build it on a machine with that processor")
    asked = {
        "--tune": settings.tune,
        "--min-speedup": settings.min_speedup,
        "--bolt": settings.bolt or (bundle and bundle.transforms),
        f"--cpu {settings.cpu}": settings.cpu not in ("auto", "baseline"),
        f"--allocator {settings.allocator}": settings.allocator in ("jemalloc", "mimalloc"),
    }
    if refused := " and ".join(flag for flag, is_asked in asked.items() if is_asked):
        raise UsageError(f"a cross build cannot have {refused}", f"leave out {refused}")
    has_remedy = settings.huge_pages or settings.link_libraries or (bundle and bundle.remedies)
    if (has_remedy or settings.allocator not in ("auto", "system")) and not target.has_qemu:
        cause = "in a cross build, only qemu can show that a program may be linked anew"
        raise UsageError(cause, f"give --runner qemu-{target.machine}, or --allocator system")
    if not target.runner and (settings.train or settings.eval or settings.check):
        fix = "install qemu (Debian: apt install qemu-user), or name a script with --runner"
        raise MissingError(f"nothing here can start a program for {target.triple}", fix)


def _require_consistent(settings: BuildSettings) -> None:
    if not all(command.strip() for command in settings.train):
        raise UsageError("a training command is empty", "give --train a command")
    if settings.tune and settings.profile:
        raise UsageError(
            "a bundle has its recipe already", "give --no-tune, or leave out --profile"
        )
    for name in (settings.system, *(each.system for each in settings.dependency)):
        if name not in (None, *builders.SYSTEMS):
            fix = suggest(str(name), builders.SYSTEMS)
            raise UsageError(f"there is no build system {name!r}", fix)
    for each in settings.dependency:
        locations.parse(each.source)
    if not 0 <= settings.max_stale <= 1:
        cause = f"--max-stale cannot be {settings.max_stale}"
        raise UsageError(cause, "give a share from 0 to 1, such as 0.1")
    if not 0 < settings.test_timeout < math.inf:
        cause = f"--test-timeout cannot be {settings.test_timeout}"
        raise UsageError(cause, "give a time above 0, as in 5m, or --no-tests")
    if settings.min_speedup and not settings.train and not settings.eval:
        raise UsageError("--min-speedup needs something to time", "give --eval CMD")
    if settings.system and (settings.system == "command") != bool(settings.build):
        raise UsageError("--build goes with --system command alone", "give just --build CMD")
    if settings.no_isolation and (settings.python or settings.requires):
        cause = "--no-isolation uses the running Python and its packages"
        raise UsageError(cause, "leave out --python and --requires")
    if settings.build and settings.option:
        raise UsageError("--build takes no --option", "put the options in the command")


def _require_fitting(
    settings: BuildSettings, system: System, python: Interpreter, bundle: Bundle | None, tree: Path
) -> None:
    """Check what can be told only when the build system is known."""
    system.makes.require_replaceable(tree)
    if system.makes.is_for_python:
        python.require_headers()
    elif len(settings.python) > 1:
        cause = f"several --python are for wheels, and this is a {system.name} build"
        raise UsageError(cause, "give one, or none")
    if bundle and bundle.system != system.name:
        raise UsageError(
            f"the profile is of a {bundle.system} build, and this is a {system.name} build",
            f"build as it was built, {RETRAIN}",
        )
    if bundle and bundle.python_abi not in (None, python.abi):
        raise UsageError(
            f"the profile was made for {bundle.python_abi}, and this Python is {python.abi}",
            f"name that Python with --python, {RETRAIN}",
        )


def _time_allowed(settings: BuildSettings) -> tuple[Method, float]:
    """The comparison's method, and the seconds for the search."""
    budget, search_seconds = settings.budget, 0.0
    if settings.tune:
        total = DEFAULT_SEARCH_SECONDS if budget is None else budget
        if not 0 < total < math.inf:
            raise UsageError(f"--budget cannot be {budget}", "give a time above 0, as in 10m")
        budget = min(DEFAULT_BUDGET, total * _COMPARISON_SHARE)
        search_seconds = total - budget
    return method_of(replace(settings, budget=budget)), search_seconds


def _requirements(text: str) -> list[str]:
    """One requirement or local path, or several parted by commas or spaces."""
    if ("/" in text or text.endswith(".whl")) and os.path.exists(text):
        return [os.path.abspath(text)]
    for words in ([text], re.split(r"[\s,]+(?=[A-Za-z])(?![^\[]*\])", text.strip())):
        try:
            return [str(Requirement(word)) for word in words]
        except InvalidRequirement:
            continue
    raise UsageError(
        f"--requires cannot be {text!r}",
        "give a requirement such as numpy>=2, or the path of a wheel or a project",
    )


def _system(settings: BuildSettings, location: Location, folder: Path | None) -> System | None:
    if folder:
        builders.require_supported(folder)
    if named := settings.system or (settings.build and "command"):
        return builders.SYSTEMS[named]
    if not folder:
        return None
    if found := builders.detect(folder):
        others = [s.name for s in builders.SYSTEMS.values() if s is not found and s.detect(folder)]
        if others:
            _log.info(
                "building as %s; --system can name %s instead", found.name, " or ".join(others)
            )
        return found
    fix = "name the project's folder, or give its build command with --build"
    if location.kind == "git":
        fix += "; a git URL can end with #subdirectory=DIR"
    elif location.folder and settings.source == folder.name:
        fix += f"; for the package of that name, write '{folder.name}>0'"
    raise UsageError(f"the {location} {builders.NO_BUILD_FILES}", fix)


def dependency_of(settings: DependencySettings, source: Source) -> Dependency:
    """A dependency whose source is at hand. Its Python bindings' build files do not count."""
    native = [each for each in builders.SYSTEMS.values() if not each.makes.is_for_python]
    named = settings.system or (settings.build and "command")
    system = next(
        (s for s in native if (s.name == named if named else s.detect(source.folder))), None
    )
    if not system:
        raise UsageError(
            f"the dependency {source.name} has no build files for a native library",
            "give it a `build` command in the settings file",
        )
    raise_missing(lacking_programs(system.programs(source.folder)))
    return Dependency(
        source=source,
        system_name=system.name,
        options=settings.option,
        command=settings.build,
        may_be_static=settings.static,
    )
