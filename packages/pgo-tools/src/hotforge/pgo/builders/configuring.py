"""Runs a project's configure step once, and repeats its effect in the run's other workspaces.

The workspaces' names all have one length, so one can replace another even in a binary file.
"""

import os
import pickle
import shutil
from collections.abc import Callable
from pathlib import Path

from hotforge.core import files
from hotforge.pgo.monitor.launcher import Monitor, Usage
from hotforge.pgo.toolchains import wrappers

_EFFECT = "effect.pickle"


def once(
    step: Callable[[Monitor], object], top: Path, root: Path, monitor: Monitor, saved: Path
) -> None:
    """The step changes `src` and `build` in `root`, which is in the workspace `top`."""
    if (saved / _EFFECT).exists():
        name, removed, usage = pickle.loads((saved / _EFFECT).read_bytes())
        for path in removed:
            _remove(root / path)
        _copy(sorted(_listing(saved)), saved, root, name, top.name)
        monitor.usage.merge(usage.renamed(name, top.name))
        return
    before, known, own = _listing(root), wrappers.products(top), Monitor(monitor.store)
    try:
        step(own)
    finally:
        monitor.usage.merge(own.usage)
    # Code that the step compiled and kept has the flags of this stage.
    if any(map(os.path.exists, wrappers.products(top) - known)):
        return
    after, partial = _listing(root), monitor.store.lasting_scratch()
    changed = sorted(path for path, state in after.items() if before.get(path) != state)
    _copy(changed, root, partial, top.name, top.name)
    effect: tuple[str, set[str], Usage] = top.name, before.keys() - after.keys(), own.usage
    (partial / _EFFECT).write_bytes(pickle.dumps(effect))
    shutil.move(partial, saved.with_suffix(f".{top.name}"))
    try:
        saved.with_suffix(f".{top.name}").rename(saved)
    except OSError:  # Another build was quicker.
        files.remove_tree(saved.with_suffix(f".{top.name}"))


def _listing(root: Path) -> dict[str, object]:
    """Each path, with what tells whether it has changed. A folder never changes."""
    found: dict[str, object] = {}
    for part in ("src", "build"):
        for folder, folders, names in os.walk(root / part):
            found[inside := os.path.relpath(folder, root)] = "folder"
            for name in (*names, *(each for each in folders if os.path.islink(f"{folder}/{each}"))):
                status = os.lstat(f"{folder}/{name}")
                found[f"{inside}/{name}"] = status.st_ino, status.st_ctime_ns
    return found


def _copy(paths: list[str], source: Path, target: Path, old_name: str, new_name: str) -> None:
    """Times are kept, since build tools compare them."""
    for path in paths:
        original, copy = source / path, target / path
        if original.is_dir() and not original.is_symlink():
            copy.mkdir(parents=True, exist_ok=True)
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        _remove(copy)
        if original.is_symlink():
            copy.symlink_to(os.readlink(original).replace(old_name, new_name))
        elif original.is_file():
            copy.write_bytes(original.read_bytes().replace(old_name.encode(), new_name.encode()))
            shutil.copystat(original, copy)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        files.remove_tree(path)
    else:
        path.unlink(missing_ok=True)
