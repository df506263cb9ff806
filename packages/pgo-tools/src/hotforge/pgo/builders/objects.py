"""Keeps what the compiler made in one build for the next build of the same kind.

`assets/compiler_memo.py` reuses a call whose command and workspace files are the same. The files
outside the workspace, such as the compiler and the system's headers, are judged here.
"""

import json
import marshal
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from hotforge.core import cache, files, locks
from hotforge.pgo.artifacts import elf
from hotforge.pgo.assets import compiler_memo
from hotforge.pgo.monitor import inputs
from hotforge.pgo.monitor.inputs import Inputs
from hotforge.pgo.monitor.launcher import Usage
from hotforge.pgo.monitor.reuse import RunCache, code_version
from hotforge.pgo.python.interpreter import Interpreter
from hotforge.pgo.toolchains.base import Injection, Toolchain
from hotforge.pgo.toolchains.wrappers import MEMOS

_SUMMARY = "summary.json"


def kind(name: str, toolchain: Toolchain, injection: Injection, python: Interpreter | None) -> str:
    """All else that affects an object is in its command, or in the files that it reads."""
    return cache.key(
        name, toolchain.identity(), injection.stage, injection.flags, injection.codegen_flags,
        injection.survey, python and python.abi, code_version(),
    )  # fmt: skip


@contextmanager
def reused(root: Path, key: str, usage: Usage, date: int, run_cache: RunCache) -> Iterator[None]:
    """Lend the objects to the build in `root`, and add to its `usage` what those were made from."""
    store = run_cache.store
    kept, own = store.root / "entries/objects" / key, root / MEMOS
    lock = store.root / "locks" / f"objects-{key}"
    with locks.exclusive(lock, "another build to take its objects"):
        if kept.exists() and not run_cache.fresh:
            shutil.move(kept, own)
    if not _are_valid(own, date):
        files.remove_tree(own)
        own.mkdir()
    has_succeeded = False
    try:
        yield
        has_succeeded = True
    finally:
        records = _tidy(own, keeps_unused=not has_succeeded)
        usage.add(["t", *records])
        (outside := Usage(started_ns=usage.started_ns)).add(["t", *records])
        found = inputs.collect(outside, [store.root])
        summary = {"inputs": asdict(found), "date": date if _mention_date(found) else None}
        if not found.touched_meanwhile:
            (own / _SUMMARY).write_text(json.dumps(summary))
        with locks.exclusive(lock, "another build to take its objects"):
            files.remove_tree(kept)
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(own, kept)


def _are_valid(folder: Path, date: int) -> bool:
    """The summary is removed, so that only a build which ends in order passes its objects on."""
    if not (path := folder / _SUMMARY).exists():
        return False
    summary = json.loads(path.read_text())
    path.unlink()
    changed = Inputs(**summary["inputs"]).first_changed_path()
    return summary["date"] in (None, date) and not changed


def _tidy(folder: Path, *, keeps_unused: bool) -> set[str]:
    """Remove the calls that are of no more use, and return the monitor's records of the others."""
    records = set()
    for call in [*folder.iterdir()]:
        facts, used = call / compiler_memo.FACTS, call / compiler_memo.USED
        if facts.exists() and (keeps_unused or used.exists()):
            records.update(marshal.loads(facts.read_bytes())["outside"])
            used.unlink(missing_ok=True)
        else:
            files.remove_tree(call)
    return records


def _mention_date(found: Inputs) -> bool:
    """Whether any of the headers outside the workspace may put the date into an object."""
    paths = {
        Path(each).resolve() for each in found.regular_files() if "content" in found.files[each]
    }
    texts = (path.read_bytes() for path in paths if not elf.is_linked(path) and path.suffix != ".a")
    words = (*compiler_memo.MENTIONS_DATE, b"__TIMESTAMP__")
    return any(word in text for text in texts for word in words)
