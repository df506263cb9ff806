"""Virtual environments. pip fills each once; every use gets a clone made of hard links."""

import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path

from hotforge.core import cache, files, process
from hotforge.pgo.python import interpreter
from hotforge.pgo.python.interpreter import Interpreter

_SHEBANG = re.compile(rb"#!(/bin/sh\n'''exec' .*\n' '''|.*python.*)\n")


@dataclass(frozen=True)
class Dependent:
    """A wheel whose dependencies a venv must have, though not the wheel itself."""

    path: Path
    name: str
    version: str
    requirements: tuple[str, ...]


@dataclass(frozen=True)
class Packages:
    """The packages that a venv has."""

    python: Interpreter
    requirements: tuple[str, ...] = ()
    inherited: bool = False
    """Use the packages of this process, and install none."""
    variant: str = ""
    """Part of the cache key: the state of local requirements, or a random word for --fresh."""

    def venv(self, store: cache.Cache, dependent: Dependent | None = None) -> Path:
        """The cached venv. It must be cloned before use."""
        if self.inherited:
            return _inheriting(self.python, store)

        def fill(entry: Path) -> None:
            with store.scratch() as folder:  # The venv module refuses some of the cache's paths.
                self._create(folder, store, dependent)
                for child in folder.iterdir():
                    shutil.move(child, entry)

        wheel = dependent and (dependent.name, dependent.version, dependent.requirements)
        facts = self.python.identity(), self.requirements, self.variant, wheel, index_settings()
        return store.entry("venv", cache.key(*facts), fill)

    def _create(self, folder: Path, store: cache.Cache, dependent: Dependent | None) -> None:
        create = [self.python.executable, "-I", "-m", "venv", "--without-pip", str(folder)]
        process.run(create).check("making a venv", "install Python's venv module")
        for script in (folder / "bin").glob("[aA]ctivate*"):
            script.unlink()
        dependencies = dependent.requirements if dependent else ()
        if not self.requirements and all("extra ==" in each for each in dependencies):
            return
        # Installing the wheel too keeps a requirement that depends on it from fetching another.
        wanted = [*self.requirements, str(dependent.path)] if dependent else self.requirements
        python = folder / "bin" / "python"
        pip(python, ["install", "--no-warn-script-location", *wanted], store).check(
            f"installing {', '.join([*self.requirements, *dependencies])}",
            "check these requirements, and that pip reaches your package index",
        )
        if dependent:
            pip(python, ["uninstall", "--yes", dependent.name], store).check()
        _make_scripts_movable(folder)


def pip(python: str | Path, args: Sequence[str], store: cache.Cache) -> process.Finished:
    """Run pip. Unlike faster installers, it follows the user's index and proxy settings."""
    # By its folder, since in a front end's isolated build only PYTHONPATH leads to it.
    spec = find_spec("pip")
    assert spec
    command = [sys.executable, os.path.dirname(str(spec.origin)), "--python", str(python), *args]
    env = interpreter.without_foreign_packages(os.environ) | {
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_NO_INPUT": "1",
        "PIP_REQUIRE_VIRTUALENV": "0",
        "PIP_USER": "0",
    }
    return process.run(command, env=env, log=store.new_log("pip"))


def index_settings() -> dict[str, str]:
    """The variables that configure pip."""
    return {name: value for name, value in os.environ.items() if name.startswith("PIP_")}


def _inheriting(python: Interpreter, store: cache.Cache) -> Path:
    folders = [each for each in sys.path if each.endswith(("site-packages", "dist-packages"))]

    def fill(entry: Path) -> None:
        shutil.copytree(Packages(python).venv(store), entry, symlinks=True, dirs_exist_ok=True)
        lines = (f"import site; site.addsitedir({folder!a})\n" for folder in folders)
        (site_packages(entry) / "_hotforge_front_end.pth").write_text("".join(lines))

    return store.entry("venv", cache.key(python.identity(), folders), fill)


def _make_scripts_movable(venv: Path) -> None:
    for script in (venv / "bin").iterdir():
        if script.is_file() and not script.is_symlink():
            content = script.read_bytes()
            if shebang := _SHEBANG.match(content):
                script.write_bytes(b"#!/usr/bin/env python\n" + content[shebang.end() :])


def clone(original: Path, target: Path) -> Path:
    shutil.copytree(original, target, symlinks=True, copy_function=files.link_or_copy)
    return target


def site_packages(venv: Path) -> Path:
    return next(venv.glob("lib/*/site-packages"))


def pins(venv: Path) -> list[str]:
    """The packages that are installed from an index, as requirements."""
    found = distributions(path=[str(site_packages(venv))])
    return sorted(
        f"{each.name}=={each.version}" for each in found if not each.read_text("direct_url.json")
    )


def activated(venv: Path, env: Mapping[str, str]) -> dict[str, str]:
    path = f"{venv / 'bin'}:{env.get('PATH', os.defpath)}"
    return {k: v for k, v in env.items() if k != "PYTHONHOME"} | {
        "PATH": path,
        "VIRTUAL_ENV": str(venv),
    }
