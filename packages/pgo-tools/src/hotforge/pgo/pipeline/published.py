"""Compares a wheel with the published one, which is what its user would install otherwise."""

import logging
from dataclasses import replace

from hotforge.core import HotforgeError
from hotforge.core.errors import DiskFullError
from hotforge.pgo.artifacts.wheel import Wheel
from hotforge.pgo.pipeline.plan import Work
from hotforge.pgo.pipeline.run import Outcome
from hotforge.pgo.pipeline.standings import summary
from hotforge.pgo.pipeline.tuning import racing
from hotforge.pgo.python import venvs

_log = logging.getLogger(__name__)


def compared(work: Work, outcome: Outcome) -> Outcome:
    """A release may have no wheel for this Python, which then gets a note."""
    plan, own = work.plan, outcome.winner.build.artifact
    if not isinstance(own, Wheel) or not plan.compares:
        return outcome
    folder, python = work.steps.new_folder(), plan.workload.packages.python
    words = ["--no-deps", "--only-binary=:all:", f"--dest={folder}", f"{own.name}=={own.version}"]
    venvs.pip(python.executable, ["download", *words], work.store)
    problem = f"the index has none of {own.title} for Python {python.version}"
    try:
        for path in folder.glob("*.whl"):
            found = racing.compare(plan.workload, Wheel.read(path), own, plan.method, work.store)
            return replace(outcome, published=found)
    except DiskFullError:
        raise
    except HotforgeError as error:
        problem = summary(error)
    _log.warning("%s", note := f"not compared with the published wheel: {problem}")
    return replace(outcome, notes=[*outcome.notes, note])
