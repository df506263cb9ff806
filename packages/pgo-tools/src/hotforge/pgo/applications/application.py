"""`pgo.app` from top to bottom: install, profile, build the packages that matter, and compare."""

import logging
import os
import shlex
from collections import defaultdict
from dataclasses import dataclass, fields, replace
from pathlib import Path

from hotforge.core import HotforgeError, UsageError, cache, files
from hotforge.core.credentials import without_credentials
from hotforge.core.errors import DiskFullError, require_linux
from hotforge.pgo.applications import deployment, equivalence, wheelhouse
from hotforge.pgo.applications.deployment import Deployment
from hotforge.pgo.artifacts.wheel import Wheel
from hotforge.pgo.benchmark import comparison
from hotforge.pgo.benchmark.comparison import Comparison
from hotforge.pgo.checks import behaviour, command, memory
from hotforge.pgo.checks.base import Reference, Subject, Tolerances
from hotforge.pgo.pipeline import planning, project
from hotforge.pgo.pipeline.plan import method_of, server_of, tolerances_of
from hotforge.pgo.pipeline.standings import summary
from hotforge.pgo.pipeline.tuning import racing
from hotforge.pgo.python import interpreter
from hotforge.pgo.python.venvs import Packages
from hotforge.pgo.settings import (
    AppSettings,
    BuildSettings,
    SuiteSettings,
    TrainingSettings,
    VerifySettings,
)
from hotforge.pgo.workloads import time_profile
from hotforge.pgo.workloads.shell import Workload
from hotforge.pgo.workloads.time_profile import Share

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Package:
    name: str
    version: str
    share: float
    """Of the application's time, that in this package's native code."""
    optimised: bool = False
    detail: str
    wheel: Path | None = None


@dataclass(frozen=True, kw_only=True)
class Result:
    packages: tuple[Package, ...]
    """Those with native code, the largest share first."""
    comparison: Comparison | None
    """Against what pip installs today. None if no package was kept."""
    shares: tuple[Share, ...]
    out: Path
    install_command: str


def optimise(settings: AppSettings) -> Result:
    require_linux()
    workload, tolerances = _workload(settings), tolerances_of(settings)
    python, out = workload.packages.python, planning.output_folder(settings.out)
    arguments = deployment.pip_arguments(Path(settings.requirements).expanduser().resolve(), python)
    with (
        cache.opened() as shared,
        shared.for_run(cache.key(repr(settings), os.getcwd())) as store,
    ):
        deployed = deployment.download(arguments, python, store.lasting_scratch(), store)
        today = Reference(deployed, workload, method_of(settings), store)
        today.runs.append(today.observe(deployed, "deployed"))
        shares = time_profile.take(workload, deployed, store).shares
        best, packages = deployed, []
        for wheel, share in _native_wheels(deployed, shares):
            facts = Package(name=wheel.name, version=wheel.version, share=share, detail="")
            if share < settings.min_share:
                packages.append(replace(facts, detail="left as it is: too little of the time"))
                continue
            _log.info("%s has %.0f%% of the time", wheel.title, share * 100)
            try:
                own = _build(wheel, best, settings, arguments, today)
                speedup = _require_better(best.replacing(wheel, own), best, today, tolerances)
            except DiskFullError:
                raise
            except HotforgeError as error:
                _log.warning("%s is left as it is: %s", wheel.title, error.cause)
                detail = without_credentials(f"left as it is: {summary(error)}")
                packages.append(replace(facts, detail=detail))
                continue
            best, path = best.replacing(wheel, own), out / own.path.name
            detail = f"the application is {speedup:.2f} times as fast with its new wheel"
            packages.append(replace(facts, optimised=True, detail=detail, wheel=path))
        kept, found = [each for each in best.wheels if each not in deployed.wheels], None
        if kept:  # Afresh, since the comparisons that chose the wheels favour lucky ones.
            found = racing.compare(workload, deployed, best, today.method, store)
            _require_no_worse(found)
        wheelhouse.write(out, kept, python)
        if kept:
            wheelhouse.require_preferred(out, kept, deployed.path, python, store)
    install = ["pip", "install", "--find-links", str(out), "-c", str(out / wheelhouse.CONSTRAINTS)]
    return Result(
        packages=tuple(packages),
        comparison=found,
        shares=shares,
        out=out,
        install_command=without_credentials(shlex.join([*install, *arguments])),
    )


def _workload(settings: AppSettings) -> Workload:
    if not settings.train:
        raise UsageError("there is nothing to train on", "give --train 'python app.py typical'")
    if len(settings.python) > 1:
        raise UsageError("an application runs on one Python", "give --python once")
    if not 0 <= settings.min_share <= 1:
        cause = f"--min-share cannot be {settings.min_share}"
        raise UsageError(cause, "give a share from 0 to 1, such as 0.03")
    return Workload(
        train=settings.train,
        held_out=settings.eval,
        check=settings.check,
        server=server_of(settings.serve, settings.ready),
        cwd=Path.cwd(),
        timeout=settings.timeout,
        packages=Packages(interpreter.find(next(iter(settings.python), None))),
    )


def _native_wheels(deployed: Deployment, shares: tuple[Share, ...]) -> list[tuple[Wheel, float]]:
    totals: dict[str, float] = defaultdict(float)
    for each in shares:
        if each.kind == "own":
            totals[each.file.partition("/")[0]] += each.share
    found = [(wheel, totals[wheel.name]) for wheel in deployed.wheels if wheel.native]
    return sorted(found, key=lambda each: -each[1])


def _build(
    wheel: Wheel, beside: Deployment, settings: AppSettings, arguments: list[str], today: Reference
) -> Wheel:
    """Build a package from its source, trained inside the application."""
    python, folder = today.workload.packages.python, today.store.lasting_scratch()
    groups = TrainingSettings, VerifySettings, SuiteSettings
    shared = {each.name: getattr(settings, each.name) for group in groups for each in fields(group)}
    del shared["min_speedup"]  # That is for the whole application.
    asked = BuildSettings(
        **shared,
        source=deployment.source_of(wheel, arguments),
        eval=settings.eval,
        requires=tuple(str(each.path) for each in beside.wheels if each is not wheel),
        python=(python.executable,),
        out=str(folder),
    )
    built = _wheel_from(asked)
    if built.warnings():  # It needs a library from the system, which the published one carries.
        files.remove_tree(built.path)
        built = _wheel_from(replace(asked, repair=True))
    if (built.name.lower(), built.version) != (wheel.name.lower(), wheel.version):
        raise HotforgeError(f"its source builds {built.title}", "")
    if found := [*equivalence.differences(wheel, built)]:
        fix = "install the headers of the libraries that the published wheel was built with"
        raise HotforgeError("; ".join(found), fix)
    return wheelhouse.preferred_copy(built, wheel, python, folder)


def _wheel_from(settings: BuildSettings) -> Wheel:
    path = project.build(settings, wants_verdict=False).artifact
    assert path
    return Wheel.read(path)


def _require_better(
    new: Deployment, old: Deployment, today: Reference, tolerances: Tolerances
) -> float:
    """The speed-up over `old`. Raises unless there is one, and `new` behaves as today's does."""
    subject = Subject(today, new, tolerances)
    for check in (behaviour.check, memory.check, command.check):
        if (finding := check(subject)) and finding.warning:
            _log.warning("%s", finding.warning)
    found = racing.compare(today.workload, old, new, today.method, today.store)
    _require_no_worse(found)
    if found.verdict != "faster":
        raise HotforgeError(f"it is not shown to beat the published wheel ({found})", "")
    return found.speedup


def _require_no_worse(found: Comparison) -> None:
    if problem := comparison.worsened(found):
        raise HotforgeError(*problem)
    if not found.is_deliverable:
        cause, fix = comparison.withheld(found, "the application", "with the published wheels")
        raise HotforgeError(f"{cause} ({found})", fix)
