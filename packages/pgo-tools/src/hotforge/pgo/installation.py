"""A build, installed in a venv of its own, and the user's commands run against it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import installer
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelFile

from hotforge.core import cache
from hotforge.pgo import assets, venvs
from hotforge.pgo.plan import Plan
from hotforge.pgo.wheels import Wheel


@dataclass(frozen=True)
class Installation:
    wheel: Wheel
    venv: Path

    def environment(self) -> dict[str, str]:
        return venvs.activated(self.venv, os.environ)

    def was_used(self) -> bool:
        """Whether a command imported this build since the last call."""
        try:
            (self.venv / "loaded").unlink()
        except FileNotFoundError:
            # A wheel's own programs are found on PATH, and start without an import.
            return not all(".so" in name for name in self.wheel.native)
        return True


@contextmanager
def installed(wheel: Wheel, plan: Plan, store: cache.Cache) -> Iterator[Installation]:
    original = venvs.template(plan, store, plan.requires, beside=wheel)
    with store.scratch() as scratch:
        venv = venvs.clone(original, scratch / "venv")
        site = venvs.site_packages(venv)
        scheme = {"purelib": site, "platlib": site, "scripts": venv / "bin", "data": venv}
        scheme["headers"] = venv / "include" / wheel.name
        destination = SchemeDictionaryDestination(
            {name: str(path) for name, path in scheme.items()}, str(venv / "bin/python"), "posix"
        )
        with WheelFile.open(wheel.path) as source:
            installer.install(source, destination, {"INSTALLER": b"hotforge"})
        shutil.copy(assets.FOLDER / "venv_hook.py", site / "_hotforge_hook.py")
        (site / "_hotforge_hook.pth").write_text(
            f"import _hotforge_hook; _hotforge_hook.install({wheel.own_modules()!a})\n"
        )
        yield Installation(wheel, venv)
