"""What `--manylinux` and the project's settings for cibuildwheel change in a run's settings."""

from dataclasses import replace
from pathlib import Path

from hotforge.core import MissingError, UsageError
from hotforge.pgo.builders.system import System
from hotforge.pgo.profiles.bundle import RETRAIN, Bundle
from hotforge.pgo.python import cibuildwheel, interpreter
from hotforge.pgo.settings import BuildSettings
from hotforge.pgo.toolchains import installing


def applied(
    settings: BuildSettings, system: System | None, folder: Path | None, bundle: Bundle | None
) -> tuple[BuildSettings, list[str]]:
    """The settings with the level and the Pythons filled in, and notes on what is left out.

    Until the source is fetched, nothing is installed.
    """
    asked = settings.manylinux or (bundle and bundle.manylinux)
    if asked and asked != "auto":
        asked = installing.level_of(asked)
    if not asked or not folder or not system:
        compiler = None if asked and installing.version_in(settings.compiler) else settings.compiler
        return replace(settings, manylinux=None, compiler=compiler), []
    if not system.makes.is_for_python:
        raise UsageError(
            f"--manylinux is for wheels, and this is a {system.name} build", "leave it out"
        )
    own, is_auto = cibuildwheel.Settings(folder), asked == "auto"
    level = (bundle and bundle.manylinux) or installing.level_of(own.image) if is_auto else asked
    if bundle and level != bundle.manylinux:
        cause = f"the profile was not made with --manylinux {level}"
        raise UsageError(cause, f"leave out --manylinux, {RETRAIN}")
    notes, pythons = [], settings.python
    if keys := ", ".join(own.not_honoured()):
        notes.append(f"these keys of [tool.cibuildwheel] are not honoured: {keys}")
    is_for_one = bundle or settings.counts or settings.no_isolation
    if not pythons and not is_for_one and (is_auto or own.table):
        pythons, lacking = _selected(own)
        notes += [f"no wheel is built for {lacking}: give each one's path as --python"] * bool(
            lacking
        )
    return replace(settings, manylinux=level, repair=True, python=pythons), notes


def _selected(own: cibuildwheel.Settings) -> tuple[tuple[str, ...], str]:
    """The paths of the Pythons that the project selects, and the names of those not found."""
    found = interpreter.installed()
    known = dict.fromkeys([*cibuildwheel.PYTHONS, *found])
    versions = {tag: (int(tag[2]), int(tag[3:].rstrip("dmut") or 0)) for tag in known}
    wanted = [t for t in known if versions[t] >= interpreter.MIN_VERSION and own.builds(t)]
    if not (paths := tuple(found[tag] for tag in wanted if tag in found)):
        cause = (
            f"this machine has none of the Pythons that the project selects: {', '.join(wanted)}"
        )
        raise MissingError(cause, "put one on PATH, or name another with --python")
    return paths, ", ".join(tag for tag in wanted if tag not in found)
