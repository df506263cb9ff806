"""Applies remedies to a finished build, by linking its programs again."""

from collections.abc import Mapping
from dataclasses import replace

from hotforge.core import progress
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.recording.linking import Change
from hotforge.pgo.remedies import REMEDIES
from hotforge.pgo.remedies.base import Site
from hotforge.pgo.remedies.programs import Programs
from hotforge.pgo.replacing.assembly import Assembly

STAGE = "new links"


def apply(
    remedies: Mapping[str, Mapping[str, str]], programs: Programs, assembly: Assembly
) -> Artifact:
    """`remedies` has each program's options by remedy."""
    chosen = [
        (p, REMEDIES[name], option) for p, own in remedies.items() for name, option in own.items()
    ]
    changes, added = dict.fromkeys(remedies, Change()), dict[str, bytes]()
    with assembly.record.store.heavy_work(), progress.stage(STAGE):
        for program, remedy, option in chosen:
            changes[program] += remedy.change(
                Site(name=program, programs=programs, assembly=assembly), option
            )
            added |= remedy.files(option)
        artifact = assembly.artifact(changes)
    if added:
        artifact = artifact.with_files(added, assembly.record.steps.new_folder())
    for program, remedy, option in chosen:
        remedy.confirm(replace(programs, artifact=artifact), program, option)
    return artifact
