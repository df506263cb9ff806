"""Which outputs are out of date.

ninja would go by modification times, and miss a header that was replaced by an older one.
"""

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from hotforge.npu_build import precompiled, state
from hotforge.npu_build.steps import Step


def dependencies(folder: Path, step: Step) -> list[str]:
    depfile = folder / f"{step.output}.d"
    listed = precompiled.dependencies(depfile) if depfile.exists() else []
    found = (os.path.join(folder, path) for path in listed if not path.endswith(".gch"))
    return [*step.reads, *step.sources, *found]


def remove_stale(
    folder: Path, steps: Sequence[Step], seen: Mapping[str, state.Identity], new_names: set[str]
) -> dict[str, state.Identity]:
    """Returns the present identities of all known dependencies.

    A file with one of `new_names` may now be hidden by a new one earlier on the include path.
    """
    now: dict[str, state.Identity] = {}
    identity = functools.cache(state.identity)
    changed: set[str] = set()
    for step in steps:
        output, paths = folder / step.output, dependencies(folder, step)
        now.update({path: identity(path) for path in paths})
        made = output.lstat().st_ctime_ns if os.path.lexists(output) else 0

        def differs(path: str, made: int = made) -> bool:
            if not (present := now[path]) or (new_names and os.path.basename(path) in new_names):
                return True
            # What a killed build used is not on record.
            return present != seen[path] if path in seen else present[-1] >= made

        if any(map(differs, paths)) or changed.intersection(step.after):
            output.unlink(missing_ok=True)
            changed.add(step.output)
    return now


def learn(
    folder: Path, steps: Sequence[Step], seen: dict[str, state.Identity], started: int
) -> None:
    """Add the dependencies that came to light. One that changed meanwhile counts as changed."""
    for path in {path for step in steps for path in dependencies(folder, step)} - seen.keys():
        present = state.identity(path)
        is_ours = os.path.basename(path) == "torch.h" and "/entries/header/" in path
        seen[path] = present if present and (present[-1] < started or is_ours) else None
