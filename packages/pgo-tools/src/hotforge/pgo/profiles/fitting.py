"""Fits gcc's counts from another build to the sources as this build compiles them.

gcc knows a static function by a number that it computes from the paths in the command line. Those
differ from one folder to the next, so the numbers in a saved profile are translated.
"""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from hotforge.pgo.profiles import functions, gcda, gcno
from hotforge.pgo.profiles.gcno import Function


def fit(profile: Path, notes: Mapping[str, Path]) -> None:
    """Rewrite the folder for a build with these notes. Counts that fit no source stay."""
    saved = {path.name: path.read_bytes() for path in sorted(profile.glob("*.gcda"))}
    path = profile / gcno.NAMES
    names: dict[str, str] = json.loads(path.read_bytes()) if path.exists() else {}
    chosen, numbers = {}, dict[int, int]()
    for file, note in notes.items():
        listed = gcno.functions(note.read_bytes())
        options = {
            old: _matches(old, data, names, listed)
            for old, data in saved.items()
            if _source(old) == _source(file)
        }
        best = max(options, key=lambda old: (options[old][0], old == file), default=None)
        if best and options[best][1]:
            chosen[file] = best, options[best][1]
            numbers |= options[best][1]
    fitted = set(map(_source, chosen))
    for old in (each for each in saved if _source(each) in fitted):
        (profile / old).unlink()
    for file, (old, own) in chosen.items():
        (profile / file).write_bytes(gcda.renumbered(saved[old], numbers | own))
        kept = ((key.rpartition(":"), name) for key, name in [*names.items()])
        names |= {f"{file}:{own.get(int(n), n)}": name for (was, _, n), name in kept if was == old}
    if names:
        path.write_text(json.dumps(names))


def _source(counter_file: str) -> str:
    """Equal for the counter files of sources that have the same name."""
    return re.sub(r"[^A-Za-z0-9]", "_", functions.source_of(counter_file))


def _matches(
    file: str, data: bytes, names: Mapping[str, str], listed: Sequence[Function]
) -> tuple[int, dict[int, int]]:
    """How many of a file's counts fit the listed functions, and the new number for each old one.

    Counts from a service have no names. There, a function is the next with its control flow.
    """
    counted, by_name = gcda.with_checksums(data), {each.name: each for each in listed}
    free, found, fitting = {each.number: each for each in listed}, {}, 0
    for is_guess in (False, True):
        for (number, checksum), total in counted.items():
            name = names.get(f"{file}:{number}")
            match = by_name.get(name) if name else free.get(number)
            if is_guess and not name:
                match = next((each for each in free.values() if each.checksum == checksum), None)
            if match and number not in found and free.pop(match.number, None):
                found[number] = match.number
                fitting += total * (match.checksum == checksum)
    return fitting, found
