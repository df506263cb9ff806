"""The profile as an export holds it, and the tables by which the script finds a source's counts."""

import base64
import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from hotforge.pgo.profiles import functions, gcno
from hotforge.pgo.profiles.bundle import Bundle
from hotforge.pgo.profiles.profdata import ATTRIBUTES
from hotforge.pgo.toolchains.llvm_profiles import MERGED, LlvmProfiles
from hotforge.pgo.toolchains.recipe import Recipe

_HOT_COUNT = 1000


@dataclass(frozen=True)
class Source:
    """A file that gcc compiled for the training."""

    path: str
    """From the project's root, or from the build folder."""
    spelt: str
    units: tuple[str, ...]
    """The names of its counter files, the hottest first. It has none if it never ran."""


def contents(bundle: Bundle, recipe: Recipe) -> dict[str, bytes]:
    """The files of the folder `profile`, as text, since dpkg-source and patch refuse others."""
    counts = for_compiler(bundle, recipe)
    if bundle.compiler.family == "rustc":  # cargo watches the file that rustc has read.
        return counts
    encoded = {f"{name}.base64": base64.encodebytes(data) for name, data in counts.items()}
    if bundle.compiler.family == "gcc":
        paths = {f"{unit}.gcda": path for unit, path, _ in _units(bundle)}
        ran = (each for each in functions.read(bundle.profile) if each.count)
        defined = [(each.name, paths.get(each.key.rsplit(":", 2)[0], "")) for each in ran]
    else:
        read = functions.read(counts, recipe.toolchain.profiles.llvm_profdata)
        defined = [(each.name, each.file) for each in read if each.count]
    return encoded | {"functions": _table(defined)}


def is_main_hot(bundle: Bundle, recipe: Recipe) -> bool:
    """Whether a build that misses the profile of `main` loses anything."""
    found = functions.read(bundle.profile, recipe.toolchain.profiles.llvm_profdata)
    return any(each.name == "main" and each.count >= _HOT_COUNT for each in found)


def _table(defined: Iterable[tuple[str, str]]) -> bytes:
    """A line for each function that only one source defines: its name, and that source."""
    sources = defaultdict(set)
    for name, source in defined:
        sources[name].add(source)
    lines = [f"{name} {min(found)}" for name, found in sources.items() if len(found) == 1]
    # A line with no name tells that a source is known, though none of its functions is its own.
    lines += [f"- {source}" for found in sources.values() for source in found]
    usable = {line for line in lines if "\n" not in line and not line.endswith(" ")}
    return os.fsencode("".join(f"{line}\n" for line in sorted(usable)))


def for_compiler(bundle: Bundle, recipe: Recipe) -> dict[str, bytes]:
    """The profile's files. In clang's, a static function loses the folder of its source."""
    if bundle.compiler.family == "gcc":
        return gcno.for_gcc(bundle.profile)
    if bundle.compiler.family == "rustc":
        return {name: data for name, data in bundle.profile.items() if name in (MERGED, ATTRIBUTES)}
    with tempfile.TemporaryDirectory() as name:
        (merged := Path(name, MERGED)).write_bytes(bundle.profile[MERGED])
        LlvmProfiles(str(recipe.toolchain.profiles.llvm_profdata)).without_folders(Path(name))
        return {MERGED: merged.read_bytes()}


def sources(bundle: Bundle) -> list[Source]:
    """The longest path comes first, since the first that fits wins."""
    counts: Counter[str] = Counter()
    for each in functions.read(bundle.profile):
        counts[each.key.rpartition(".gcda")[0]] += each.count
    by_path = defaultdict(list)
    for unit, path, spelt in sorted(_units(bundle), key=lambda unit: -counts[unit[0]]):
        by_path[path].append((unit, spelt))
    found = []
    for path, units in sorted(by_path.items(), key=lambda item: -len(item[0])):
        spelt = units[0][1]
        trained = (unit for unit, each in units if unit in counts and each == spelt)
        found.append(Source(path, spelt, tuple(dict.fromkeys(trained))))
    return found


def of_other_sources(bundle: Bundle) -> list[str]:
    """The files that gcc has counts for and that are not the project's, such as a dependency's."""
    own = tuple(f"{unit}.gcda:" for unit, _, _ in _units(bundle))
    ran = (each for each in functions.read(bundle.profile) if each.count)
    return sorted({each.file for each in ran if not each.key.startswith(own)})


def _units(bundle: Bundle) -> Iterator[tuple[str, str, str]]:
    """gcc adds the source's name to that of its counts where one call also links other inputs."""
    for unit, path, spelt in bundle.units:
        longer = f"{unit}-{Path(spelt).stem}"
        yield longer if f"{longer}.gcda" in bundle.profile else unit, path, spelt
