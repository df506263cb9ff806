"""Reads gcc's note files, which have the names and the control flow that counter files lack."""

import json
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hotforge.pgo.profiles import gcda, prior
from hotforge.pgo.profiles.prior import Arc

NAMES, PRIORS = "names.json", "priors.json"
"""The files of a profile that come from the notes."""

_FUNCTION, _ARCS = 0x01000000, 0x01430000
_ON_TREE, _FAKE = 1, 2


class Function(NamedTuple):
    number: int
    checksum: int
    """Of its control flow."""
    name: str
    arcs: list[Arc]


def functions(data: bytes) -> list[Function]:
    """The functions of a note file, as far as it can be read."""
    found: list[Function] = []
    with suppress(struct.error):
        offset, unit = gcda.layout(data)
        offset += 8 + struct.unpack_from("=I", data, offset)[0] * unit  # The folder, and a flag.
        while offset < len(data):
            tag, length = struct.unpack_from("=II", data, offset)
            if tag == _FUNCTION:
                number, _, checksum, size = struct.unpack_from("=4I", data, offset + 8)
                name = data[offset + 24 : offset + 24 + size * unit].rstrip(b"\0")
                found.append(Function(number, checksum, name.decode(errors="replace"), []))
            elif tag == _ARCS and found:
                source, *words = struct.unpack_from(f"={length * unit // 4}I", data, offset + 8)
                found[-1].arcs.extend(
                    Arc(source, target, not flags & _ON_TREE, bool(flags & _FAKE))
                    for target, flags in zip(words[::2], words[1::2], strict=False)
                )
            offset += 8 + length * unit
    return found


def listed(notes: Mapping[str, Path]) -> Iterator[tuple[str, Function]]:
    """Each function in these note files, with the name of its counter file."""
    for file, path in sorted(notes.items()):
        yield from ((file, function) for function in functions(path.read_bytes()))


def complete(profile: Path, notes: Mapping[str, Path]) -> None:
    """Add to a profile its functions' names and priors."""
    counts = {path.name: gcda.counts(path.read_bytes()) for path in profile.glob("*.gcda")}
    names, priors = {}, {}
    for file, each in listed(notes) if counts else ():
        if file in counts:
            names[f"{file}:{each.number}"] = each.name
        if counts.get(file, {}).get(each.number):
            priors[f"{file}:{each.number}:{each.checksum}"] = prior.counts(each.arcs)
    for name, content in ((NAMES, names), (PRIORS, priors)):
        if content:
            kept = json.loads((profile / name).read_bytes()) if (profile / name).exists() else {}
            (profile / name).write_text(json.dumps(kept | content, separators=(",", ":")))


def for_gcc(profile: Mapping[str, bytes]) -> dict[str, bytes]:
    """A profile's counter files as the compiler is to get them: with the priors added."""
    priors = json.loads(profile.get(PRIORS, b"{}"))
    files = {name: data for name, data in profile.items() if name.endswith(".gcda")}
    divisor = gcda.divisor(files.values())

    def completed(name: str) -> bytes:
        return gcda.with_prior(
            files[name], lambda number, checksum: priors.get(f"{name}:{number}:{checksum}"), divisor
        )

    return {name: completed(name) for name in files}


def copy_for_compiler(profile: Path, target: Path) -> Path:
    """Copy a profile of any compiler to a folder, with gcc's counts as gcc is to get them."""
    members = {path.name: path.read_bytes() for path in profile.iterdir()}
    target.mkdir(parents=True, exist_ok=True)
    for name, data in (members | for_gcc(members)).items():
        (target / name).write_bytes(data)
    return target
