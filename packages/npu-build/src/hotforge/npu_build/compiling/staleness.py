"""Finds the outputs that are out of date.

ninja would go by modification times, and miss a header that was replaced by an older one.
"""

import functools
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from hotforge.npu_build.compiling import depfiles, precompiled, state
from hotforge.npu_build.compiling.steps import Step


def dependencies(step: Step) -> list[str]:
    depfile = Path(f"{step.output}.d")
    listed = depfiles.read(depfile) if depfile.exists() else []
    paths = (os.path.join(step.cwd, path) for path in listed)
    return [*step.inputs, *(path for path in paths if not precompiled.is_own_file(path))]


def remove_stale(
    steps: Sequence[Step],
    seen: Mapping[str, state.Identity],
    signatures: Mapping[str, str],
    new_names: Collection[str],
) -> dict[str, state.Identity]:
    """Remove the outputs that are out of date, and return the identities of all dependencies.

    A dependency with one of `new_names` may be hidden by a new file earlier on the include path.
    """
    now: dict[str, state.Identity] = {}
    identity = functools.cache(state.identity)
    changed: set[str] = set()
    for step in steps:
        paths = dependencies(step)
        now.update({path: identity(path) for path in paths})
        made = step.output.lstat().st_ctime_ns if os.path.lexists(step.output) else 0

        def differs(path: str, made: int = made) -> bool:
            if not (present := now[path]) or (new_names and os.path.basename(path) in new_names):
                return True
            # What a killed build used is not on record.
            return present != seen[path] if path in seen else present[-1] >= made

        is_header = step.output.suffix == ".gch"
        if (
            signatures.get(str(step.output)) != step.signature
            or changed.intersection(step.after)
            or any(map(differs, paths))
            or not (made or is_header)
        ):
            step.output.unlink(missing_ok=True)
            changed.add(step.name)
    return now


def record_new_dependencies(
    steps: Sequence[Step], seen: dict[str, state.Identity], started: int
) -> None:
    """Add what the compilers listed. A file that changed during the build counts as changed."""
    for path in {path for step in steps for path in dependencies(step)} - seen.keys():
        present = state.identity(path)
        seen[path] = present if present and present[-1] < started else None
