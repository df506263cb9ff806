"""Brings the source to a folder on this machine."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from packaging.requirements import Requirement

from hotforge.core import cache, process
from hotforge.pgo.python import venvs
from hotforge.pgo.python.interpreter import Interpreter
from hotforge.pgo.sources import archives
from hotforge.pgo.sources.location import Location


@contextmanager
def fetched(
    location: Location, python: Interpreter, store: cache.Cache, *, fresh: bool
) -> Iterator[Path]:
    """Yield the top folder of the source. A package's sdist is the one that `python` would get."""
    if location.folder:
        yield location.folder
        return
    with store.scratch() as scratch:
        if location.kind == "git":
            yield _clone(location, scratch / "clone", store)
        elif location.kind == "sdist":
            yield archives.unpack(Path(location.address), scratch)
        else:
            yield archives.unpack(_download(location.address, python, store, fresh), scratch)


def _download(wanted: str, python: Interpreter, store: cache.Cache, fresh: bool) -> Path:
    is_url = "://" in wanted

    def fill(folder: Path) -> None:
        flags = ["--no-deps", "--dest", str(folder)]
        if not is_url:
            flags += ["--no-binary", Requirement(wanted).name]
        venvs.pip(python.executable, ["download", *flags, wanted], store).check(
            f"downloading the source of {wanted}",
            "check the name and the version, and that the package publishes an sdist",
        )

    if fresh or is_url:  # What a URL holds may change at any time.
        age = os.urandom(8).hex()
    elif re.fullmatch(r"[^=]+==[^*,]+", wanted):
        age = ""
    else:  # An open requirement means the newest release, so it is looked up again each day.
        age = time.strftime("%F")
    key = cache.key(wanted, python.version, venvs.index_settings(), age)
    return next(store.entry("sdist", key, fill).iterdir())


def _clone(location: Location, folder: Path, store: cache.Cache) -> Path:
    commands = [["clone", "--quiet", "--", location.address, str(folder)]]
    if location.ref:
        commands.append(["-C", str(folder), "checkout", "--quiet", location.ref, "--"])
    commands.append(["-C", str(folder), "submodule", "update", "--init", "--recursive"])
    commands.append(["-C", str(folder), "log", "-1", "--no-show-signature", "--format=%ct"])
    env, log = {**os.environ, "GIT_TERMINAL_PROMPT": "0"}, store.new_log("git")
    for command in commands:
        finished = process.run(["git", *command], env=env, log=log).check(
            "fetching the source", "check the URL, the ref and your access to the repository"
        )
    # Times decide what make does, so two clones of one commit must have the same.
    committed = int(finished.stdout)
    for parent, _, names in os.walk(folder):
        for name in names if "/.git" not in parent else ():
            os.utime(os.path.join(parent, name), (committed, committed), follow_symlinks=False)
    return folder
