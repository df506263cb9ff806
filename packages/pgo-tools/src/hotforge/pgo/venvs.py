"""Virtual environments. pip fills each once; every use gets a clone made of hard links."""

import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path

from hotforge.core import cache, files, process
from hotforge.pgo import interpreter, tree
from hotforge.pgo.plan import Plan
from hotforge.pgo.wheels import Wheel

_SHEBANG = re.compile(rb"#!(/bin/sh\n'''exec' .*\n' '''|.*python.*)\n")


def pip(python: str | Path, args: Sequence[str], store: cache.Cache) -> process.Finished:
    """pip, and not a faster installer, because it follows the user's index and proxy settings."""
    # By its folder, since in a front end's isolated build only PYTHONPATH leads to it.
    spec = find_spec("pip")
    assert spec
    command = [sys.executable, os.path.dirname(str(spec.origin)), "--python", str(python), *args]
    env = interpreter.clean_environment() | {
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_NO_INPUT": "1",
        "PIP_REQUIRE_VIRTUALENV": "0",
        "PIP_USER": "0",
    }
    return process.run(command, env=env, log=store.new_log("pip"))


def index_settings() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith("PIP_")}


def template(
    plan: Plan, store: cache.Cache, requirements: Sequence[str], beside: Wheel | None = None
) -> Path:
    """A cached venv with `requirements`, and with what the wheel `beside` depends on."""
    needs = beside.requirements if beside else ()

    def fill(entry: Path) -> None:
        with store.scratch() as folder:  # The venv module refuses some of the cache's paths.
            populate(folder)
            for child in folder.iterdir():
                shutil.move(child, entry)

    def populate(folder: Path) -> None:
        create = [plan.python.executable, "-I", "-m", "venv", "--without-pip", str(folder)]
        process.run(create).check("making a venv", "install Python's venv module")
        for script in (folder / "bin").glob("[aA]ctivate*"):
            script.unlink()
        if not requirements and not any("extra ==" not in each for each in needs):
            return
        # Installing the wheel too keeps a requirement that depends on it from fetching another.
        wanted = [*requirements, *([str(beside.path)] if beside else [])]
        python = folder / "bin" / "python"
        pip(python, ["install", "--no-warn-script-location", *wanted], store).check(
            f"installing {', '.join([*requirements, *needs])}",
            "check these requirements, and that pip reaches your package index",
        )
        if beside:
            pip(python, ["uninstall", "--yes", beside.name], store).check()
        _make_scripts_movable(folder)

    local = [_local_state(each) for each in requirements]
    project = (beside.name, beside.version, needs) if beside else None
    key = cache.key(
        plan.python.identity(), requirements, local, project, index_settings(), plan.salt
    )
    return store.entry("venv", key, fill)


def borrowed(plan: Plan, store: cache.Cache) -> Path:
    """A venv that sees the packages of this process, which a build front end has installed."""
    folders = [each for each in sys.path if each.endswith(("site-packages", "dist-packages"))]

    def fill(entry: Path) -> None:
        shutil.copytree(template(plan, store, ()), entry, symlinks=True, dirs_exist_ok=True)
        lines = (f"import site; site.addsitedir({folder!a})\n" for folder in folders)
        (site_packages(entry) / "_hotforge_front_end.pth").write_text("".join(lines))

    return store.entry("venv", cache.key(plan.python.identity(), folders, _pins(folders)), fill)


def _local_state(requirement: str) -> object:
    path = Path(requirement)
    if not path.is_absolute():
        return None
    return tree.digests(path, tree.listing(path)) if path.is_dir() else files.file_digest(path)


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
    """What is installed, as requirements."""
    return _pins([str(site_packages(venv))])


def _pins(folders: list[str]) -> list[str]:
    found = distributions(path=folders)
    return sorted(
        f"{each.name}=={each.version}" for each in found if not each.read_text("direct_url.json")
    )


def activated(venv: Path, env: Mapping[str, str]) -> dict[str, str]:
    path = f"{venv / 'bin'}:{env.get('PATH', os.defpath)}"
    return {k: v for k, v in env.items() if k != "PYTHONHOME"} | {
        "PATH": path,
        "VIRTUAL_ENV": str(venv),
    }
