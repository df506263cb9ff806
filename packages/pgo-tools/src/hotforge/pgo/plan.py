"""Turns what the user asked for, and what the machine has, into a plan. Nothing is built here."""

import math
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from hotforge import probes
from hotforge.core import MissingError, UsageError
from hotforge.core.errors import (
    collect_missing,
    lacking_programs,
    raise_missing,
    require_linux,
    suggest,
)
from hotforge.pgo import (
    bolt,
    choosing,
    install_trees,
    interpreter,
    publishing,
    systems,
    wrappers,
)
from hotforge.pgo import bundle as bundles
from hotforge.pgo import origin as origins
from hotforge.pgo.comparison import DEFAULT_BUDGET, Method
from hotforge.pgo.recipe import Recipe
from hotforge.pgo.request import Request, many, output_folder, requirements
from hotforge.pgo.toolchains.base import Toolchain
from hotforge.probes.text import numbers

DEFAULT_MINUTES = 15.0
_PROOF_SHARE = 0.15
"""Of a search's budget, for measuring the winner afresh."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    request: Request
    origin: origins.Origin
    system: str
    """Empty until source that must be fetched has been seen."""
    options: tuple[str, ...]
    python: interpreter.Interpreter
    baseline: Toolchain
    """That of the plain build."""
    recipe: Recipe
    bundle: bundles.Bundle | None
    train: tuple[str, ...]
    evaluate: tuple[str, ...]
    compared_on: str | None
    requires: tuple[str, ...]
    method: Method
    search_seconds: float
    """0 without --tune."""
    cwd: Path
    out: Path
    jobs: int
    salt: str
    """Part of the cache keys. A new one makes every stage run again."""
    notes: tuple[str, ...]
    borrows_tools: bool
    """Build with this process's packages, as a back end must."""

    def stages(self) -> dict[str, str]:
        """Each stage that will run, with what it does."""
        recipe, trains = self.recipe, self.bundle is None
        use = [*recipe.toolchain.use_flags(Path("PROFILE")), *recipe.late_flags]
        instrument = f"adds {shlex.join([*recipe.flags, *recipe.toolchain.generate_flags()])}"
        stages = {
            "plain build": self.evaluate and f"{self.baseline.compiler}, the project's own flags",
            "instrumented build": trains and instrument,
            "training": trains and "; ".join(self.train),
            "merge": trains and "one profile from all processes",
            "optimised build": f"adds {shlex.join([*recipe.flags, *use])}",
            "BOLT": recipe.bolt and "a new layout for each binary that training runs",
            "search": self.search_seconds and f"other recipes, for {self.search_seconds:.0f} s",
            "repair": self.request.repair and "auditwheel",
            "check": self.request.check,
            "comparison": self.evaluate and f"{'; '.join(self.evaluate)} ({self.method.metric})",
        }
        return {name: str(what) for name, what in stages.items() if what}


def make(request: Request) -> list[Plan]:
    """One for each Python, the oldest first."""
    require_linux()
    train = many(request.train)
    _require_consistent(request, train)
    method, search_seconds = _time_allowed(request)
    origin = origins.parse(os.fspath(request.source))
    requires = tuple(each for text in many(request.requires) for each in requirements(text))
    out = output_folder(request.out)
    bundle = _bundle(os.fspath(request.profile)) if request.profile else None
    folder = Path(origin.location) if origin.kind == "directory" else None
    system = _system(request, origin, folder)
    missing: list[MissingError] = []
    pythons = {}
    for name in many(request.python) or [""]:
        with collect_missing(missing):
            python = interpreter.find(name)
            pythons[python.executable] = python
    with collect_missing(missing):
        baseline = choosing.baseline(request, system, folder, bundle)
        recipe = choosing.recipe(request, baseline, bundle)
    if origin.kind == "git" and not shutil.which("git"):
        missing.append(MissingError("there is no git to fetch the source with", "install git"))
    raise_missing([*missing, *_lacking_tools(request, system, folder, bundle)])
    plans = [
        Plan(
            request=request,
            origin=origin,
            system=system,
            options=many(request.option),
            python=python,
            baseline=baseline,
            recipe=recipe,
            bundle=bundle,
            train=train,
            evaluate=(request.eval,) if request.eval else train,
            compared_on="eval" if request.eval else "train" if train else None,
            requires=requires,
            method=method,
            search_seconds=search_seconds / len(pythons),
            cwd=Path.cwd(),
            out=out,
            jobs=probes.probe("cpus").value or 1,
            salt=os.urandom(8).hex() if request.fresh else "",
            notes=(*wrappers.notes_on_environment(), *_notes(request, train)),
            borrows_tools=request.no_isolation,
        )
        for python in sorted(pythons.values(), key=lambda each: numbers(each.version))
    ]
    for plan in plans if folder else ():
        _require_fitting(plan)
    return plans


def settle(plan: Plan, folder: Path) -> Plan:
    """Decide what depends on the source, now that it has been fetched to `folder`."""
    if plan.origin.kind == "directory":
        return plan
    system = _system(plan.request, plan.origin, folder)
    raise_missing(_lacking_tools(plan.request, system, folder, plan.bundle))
    baseline = choosing.baseline(plan.request, system, folder, plan.bundle)
    recipe = choosing.recipe(plan.request, baseline, plan.bundle)
    _require_fitting(plan := replace(plan, system=system, baseline=baseline, recipe=recipe))
    return plan


def _require_consistent(request: Request, train: tuple[str, ...]) -> None:
    if not train and not request.profile:
        fix = "give --train CMD or --profile BUNDLE, or write the settings with `hotforge init`"
        raise UsageError("there is nothing to train on", fix)
    if not all(command.strip() for command in train):
        raise UsageError("a training command is empty", "give --train a command")
    if request.tune and request.profile:
        raise UsageError("a bundle has its recipe already", "leave out --tune or --profile")
    if request.system not in (None, *systems.SYSTEMS):
        fix = suggest(str(request.system), systems.SYSTEMS)
        raise UsageError(f"there is no build system {request.system!r}", fix)
    if request.system and (request.system == "command") != bool(request.build):
        raise UsageError("--build goes with --system command alone", "give just --build CMD")
    if request.no_isolation and (request.python or request.requires):
        cause = "--no-isolation uses the running Python and its packages"
        raise UsageError(cause, "leave out --python and --requires")
    if request.build and request.option:
        raise UsageError("--build takes no --option", "put the options in the command")


def _require_fitting(plan: Plan) -> None:
    """What can be told only when the build system is known."""
    if plan.system == "wheel":
        plan.python.require_headers()
    elif plan.request.repair or len(many(plan.request.python)) > 1:
        cause = f"--repair and several --python are for wheels, and this is a {plan.system} build"
        raise UsageError(cause, "leave them out")
    else:
        install_trees.require_replaceable(plan.out / plan.origin.name())
    if plan.bundle:
        plan.bundle.require_usable_by(plan.recipe.toolchain, plan.python, plan.system)


def _time_allowed(request: Request) -> tuple[Method, float]:
    budget, search_seconds = request.budget, 0.0
    if request.tune:
        minutes = DEFAULT_MINUTES if budget is None else budget
        if not 0 < minutes < math.inf:
            raise UsageError(f"--budget cannot be {minutes}", "give minutes, above 0")
        budget = min(DEFAULT_BUDGET, minutes * 60 * _PROOF_SHARE)
        search_seconds = minutes * 60 - budget
    method = Method(
        metric=request.metric,
        higher_is_better=request.higher_is_better,
        budget=budget,
        timeout=request.timeout,
        insists=request.tune,
    )
    return method, search_seconds


def _notes(request: Request, train: tuple[str, ...]) -> Iterator[str]:
    if not request.eval and train:
        yield "no --eval: comparing on the training command, which flatters the result"
    elif not request.eval:
        yield "no --eval: the build is not compared with a plain one"
    if request.tune and not request.check:
        yield "no --check: a candidate that gives wrong results would not be noticed"


def _bundle(name: str) -> bundles.Bundle:
    if not publishing.is_published(name):
        return bundles.read(Path(name).expanduser())
    with tempfile.TemporaryDirectory() as folder:
        return bundles.read(publishing.fetch(name, Path(folder)))


def _system(request: Request, origin: origins.Origin, folder: Path | None) -> str:
    if named := request.system or (request.build and "command"):
        return named
    if not folder:
        return ""
    if found := systems.detect(folder):
        return found
    fix = "name the project's folder, or give its build command with --build"
    if origin.kind == "git":
        fix += "; a git URL can end with #subdirectory=DIR"
    elif origin.kind == "directory" and os.fspath(request.source) == folder.name:
        fix += f"; for the package of that name, write '{folder.name}>0'"
    raise UsageError(f"the {origin} {systems.UNKNOWN}", fix)


def _lacking_tools(
    request: Request, system: str, folder: Path | None, bundle: bundles.Bundle | None
) -> list[MissingError]:
    missing = lacking_programs(systems.SYSTEMS[system].programs(folder) if folder else {})
    if request.bolt or (bundle and bundle.bolt):
        with collect_missing(missing):
            bolt.find()
    return missing
