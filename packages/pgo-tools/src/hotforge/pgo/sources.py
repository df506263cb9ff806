"""Takes a snapshot of the source, so that every build starts from the same files."""

import json
import os
import re
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement

from hotforge.core import HotforgeError, UsageError, cache, files, process
from hotforge.pgo import sdist, tree, variables, venvs
from hotforge.pgo.origin import Origin
from hotforge.pgo.plan import Plan

_GENERATORS = re.compile(rb"ext_modules|Extension\(|cffi|mypyc|[cC]ython|pythran|nuitka")


@dataclass(frozen=True)
class Source:
    key: str
    tree: Path
    subdirectory: str
    digest: str
    """Of the native code and its build files. It goes into the profile bundle."""
    variables: tuple[str, ...]
    """Words in its build scripts that could be names of environment variables."""

    @property
    def folder(self) -> Path:
        return self.tree / self.subdirectory


def fetch(plan: Plan, store: cache.Cache) -> Source:
    origin = plan.origin
    if origin.kind == "directory":
        return _snapshot(Path(origin.location), plan, store)
    with store.scratch() as scratch:
        if origin.kind == "git":
            return _snapshot(_clone(origin, scratch / "clone", store), plan, store)
        archive = Path(origin.location) if origin.kind == "sdist" else _download(plan, store)
        return _snapshot(sdist.unpack(archive, scratch), plan, store)


def _download(plan: Plan, store: cache.Cache) -> Path:
    wanted = plan.origin.location
    name = "" if "://" in wanted else Requirement(wanted).name

    def fill(folder: Path) -> None:
        flags = ["--no-deps", "--dest", str(folder), *(["--no-binary", name] if name else [])]
        venvs.pip(plan.python.executable, ["download", *flags, wanted], store).check(
            f"downloading the source of {wanted}",
            "check the name and the version, and that the package publishes an sdist",
        )

    # An open requirement means the newest release, so it is looked up again each day.
    pinned = re.fullmatch(r"[^=]+==[^*,]+", wanted)
    day = None if pinned else time.strftime("%F")
    key = cache.key(wanted, plan.python.version, venvs.index_settings(), day, plan.salt)
    return next(store.entry("sdist", key, fill).iterdir())


def _clone(origin: Origin, folder: Path, store: cache.Cache) -> Path:
    commands = [["clone", "--quiet", "--", origin.location, str(folder)]]
    if origin.ref:
        commands.append(["-C", str(folder), "checkout", "--quiet", origin.ref, "--"])
    commands.append(["-C", str(folder), "submodule", "update", "--init", "--recursive"])
    env = {**os.environ, "GIT_TERMINAL_PROMPT": "0"}
    log = store.new_log("git")
    for command in commands:
        process.run(["git", *command], env=env, log=log).check(
            "fetching the source", "check the URL, the ref and your access to the repository"
        )
    return folder


def _snapshot(root: Path, plan: Plan, store: cache.Cache) -> Source:
    subdirectory = plan.origin.subdirectory
    if not (root / subdirectory).is_dir():
        raise UsageError(f"the {plan.origin} has no {subdirectory}", "correct #subdirectory=")
    names = tree.listing(root, (plan.out, store.root))
    _require_native_code(root / subdirectory, names, plan.origin)

    def fill(folder: Path) -> None:
        tree.copy(root, names, folder / "tree")
        scripts = (folder / "tree" / name for name in names if variables.is_script(name))
        facts = [tree.native_digest(folder / "tree", names), sorted(variables.named_in(scripts))]
        (folder / "facts.json").write_text(json.dumps(facts))
        _copy_history(root, folder / "tree")

    key = cache.key(tree.digests(root, names), _described(root), subdirectory)
    entry = store.entry("source", key, fill)
    digest, words = json.loads((entry / "facts.json").read_text())
    return Source(key, entry / "tree", subdirectory, digest, tuple(words))


def _require_native_code(project: Path, names: list[str], origin: Origin) -> None:
    if any(Path(name).suffix in tree.NATIVE for name in names):
        return
    scripts = (project / name for name in ("setup.py", "pyproject.toml", "build.py"))
    if not any(path.is_file() and _GENERATORS.search(path.read_bytes()) for path in scripts):
        raise HotforgeError(
            f"the {origin} has no native code in C, C++ or Rust for a profile to speed up",
            "give a project in one of those, or in Cython",
        )


def _described(root: Path) -> str:
    """What setuptools-scm and its kin would make a version from."""
    if not (root / ".git").exists() or not shutil.which("git"):
        return ""
    return process.run(["git", "describe", "--always", "--tags", "--long"], cwd=root).stdout


def _copy_history(root: Path, target: Path) -> None:
    history = root / ".git"
    if history.is_dir():
        shutil.copytree(history, target / ".git", symlinks=True, copy_function=_copy_git_file)
    elif history.is_file():
        pointer = os.fsdecode(history.read_bytes()).removeprefix("gitdir:").strip()
        (target / ".git").write_bytes(os.fsencode(f"gitdir: {(root / pointer).resolve()}\n"))


def _copy_git_file(source: str, target: str) -> None:
    if "/.git/objects/" in source:  # Objects never change, and can be large.
        files.link_or_copy(source, target)
    elif os.path.isfile(source):
        shutil.copy2(source, target)


def working_copy(source: Source, target: Path) -> Path:
    """A copy that a build may change. Returns the project's folder in it."""
    shutil.copytree(source.tree, target, symlinks=True, copy_function=_copy_git_file)
    return target / source.subdirectory
