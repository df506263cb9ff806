"""Keeps out of a wheel the old copies that a setup.py has left in its build folder.

A setup.py may gather its package in a folder of its own, and never remove a file from there.
"""

import os
import zipfile
from collections import defaultdict
from pathlib import Path

from hotforge.npu_build.compiling import state
from hotforge.npu_build.project import files_under

_RECORD = "build/hotforge-copies.json"


def remove_outdated(root: Path) -> None:
    """Remove each recorded copy whose original has changed or gone."""
    for name, original_name in state.load(root / _RECORD).get("copies", {}).items():
        copy, original = root / name, root / original_name
        if not copy.is_file() or not copy.resolve().is_relative_to((root / "build").resolve()):
            continue
        if not original.is_file() or original.read_bytes() != copy.read_bytes():
            copy.unlink()


def record(root: Path, wheel: Path) -> None:
    """Note which of the wheel's files came from the source through the build folder."""
    build = f"{root}/build/"
    staged, originals = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for path in filter(os.path.isfile, files_under(root)):
        (staged if path.startswith(build) else originals)[os.path.basename(path)].append(path)
    copies: dict[str, str] = {}
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            name = os.path.basename(member.filename)
            places = [path for path in staged[name] if path.endswith(f"/{member.filename}")]
            is_library = ".so" in Path(name).suffixes  # Its twin in the source is a product too.
            if places and not is_library and (found := _original(archive, member, originals[name])):
                copies |= {os.path.relpath(p, root): os.path.relpath(found, root) for p in places}
    if copies:
        state.save(root / _RECORD, {"copies": copies})


def _original(archive: zipfile.ZipFile, member: zipfile.ZipInfo, candidates: list[str]) -> str:
    """Return the file with the member's content whose path ends most like its name, if any."""
    parts = member.filename.split("/")
    endings = ["/" + "/".join(parts[n:]) for n in range(len(parts))]
    candidates = sorted(candidates, key=lambda path: -sum(map(path.endswith, endings)))
    same_size = (path for path in candidates if os.path.getsize(path) == member.file_size)
    return next((path for path in same_size if Path(path).read_bytes() == archive.read(member)), "")
