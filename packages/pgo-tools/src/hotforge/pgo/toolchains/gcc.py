"""Profiles with gcc."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

from hotforge.core import HotforgeError, MissingError, process
from hotforge.pgo.profiles import functions, gcda, gcno
from hotforge.pgo.toolchains.base import (
    NOWHERE,
    Compilation,
    Compiler,
    Injection,
    Knobs,
    Misses,
    Option,
    codegen,
    flags,
)
from hotforge.pgo.toolchains.c_family import CToolchain
from hotforge.probes import Result
from hotforge.probes.internal_api import compilers, numbers

MIN_VERSION = 11
"""The first with -fprofile-prefix-path and today's -dumpbase, which the stable names need."""

_MISMATCHES = ("does not match its profile data", "profile count data file", "expected version")
_KNOBS: Knobs = {
    "lto": {
        "off": Option(),
        "on": flags("-flto=auto"),
        "full": Option(("-flto=auto",), ("-flto-partition=one",)),
    },
    "level": {"own": Option(), "-O3": flags("-O3"), "-O2": flags("-O2")},
    "partial training": {"off": Option(), "on": codegen("-fprofile-partial-training")},
    "inlining": {
        "own": Option(),
        "more": codegen("--param=max-inline-insns-auto=100 --param=inline-unit-growth=100"),
    },
    "alignment": {"own": Option(), "64": codegen("-falign-functions=64 -falign-loops=32")},
    "unrolling": {"own": Option(), "off": codegen("-fno-unroll-loops -fno-peel-loops")},
    "function order": {"by first call": Option(), "own": codegen("-fno-profile-reorder-functions")},
    "block order": {"own": Option(), "simple": codegen("-freorder-blocks-algorithm=simple")},
    "interposition": {"off": flags("-fno-plt -fno-semantic-interposition"), "own": Option()},
    # Its counters use thread-local storage, which a static program's ifunc resolvers run without.
    "value profiling": {"on": Option(), "off": flags("-fno-profile-values -fno-vpt")},
}


@dataclass(frozen=True)
class Gcc(CToolchain):
    family: ClassVar[str] = "gcc"
    cxx_name: ClassVar[str] = "g++"
    version_parts: ClassVar[int] = 2
    names_profile_files: ClassVar[bool] = True
    fallback_options = (
        {"lto": "off"},
        {"interposition": "own", "value profiling": "off", "jump padding": "off"},
    )
    jump_padding_flag = "-Wa,-mbranches-within-32B-boundaries"
    post_link_flags = ("-fno-reorder-blocks-and-partition",)
    reproducible_flags = ("-gno-record-gcc-switches",)
    bare_link_flags = ("-lgcov", "-lc")
    runtime_fix: ClassVar[str] = "install gcc's libgcov.a (Debian: apt install libgcc-{major}-dev)"

    @classmethod
    def from_probe(cls, compiler: Compiler, probed: Result[compilers.Compiler]) -> Self:
        if compiler.version[0] < MIN_VERSION:
            raise MissingError(
                f"{compiler.cc} is {compiler}, and hotforge needs gcc {MIN_VERSION} or later",
                "name a newer one, or clang, with --compiler",
            )
        return cls(replace(compiler, fc=_fortran_beside(compiler)))

    def own_knobs(self) -> Knobs:
        return _KNOBS

    def profile_flags(self, injection: Injection) -> list[str]:
        if injection.instrument:
            counting = [f"-fprofile-generate={NOWHERE}", "-fprofile-update=prefer-atomic"]
            return [*counting, "-ftest-coverage"]  # For the functions' names.
        if not injection.profile:
            return []
        # A worker that was forked or ended inside a function leaves counts that do not add up.
        found = [f"-fprofile-use={injection.profile}", "-fprofile-correction"]
        for warning in ("missing-profile", "coverage-mismatch"):
            found += [f"-W{warning}", f"-Wno-error={warning}"]
        found += ["-ftest-coverage"] * injection.survey
        return [*found, "-fdiagnostics-color=never", "-fmessage-length=0"]

    def unwrapped_flags(self, injection: Injection, build_folder: Path) -> list[str]:
        found = super().unwrapped_flags(injection, build_folder)
        return [f"-fprofile-prefix-path={build_folder}", *found] if found else []

    def lto_to_native_command(self, source: Path, target: Path, built_in: str) -> list[str | Path]:
        options = ["-r", "-nostdlib", "-flto", "-flinker-output=nolto-rel"]
        # gcc spells the files in the debug information relative to the folder that it runs in.
        options += [f"-fdebug-prefix-map={built_in.lstrip('/')}=.", *self.reproducible_flags]
        return [self.compiler.cc, *options, source, "-o", target]

    def counting_into(self, raw: Path) -> dict[str, str]:
        return {"GCOV_PREFIX": str(raw), "GCOV_PREFIX_STRIP": str(NOWHERE.count("/"))}

    def merge(self, raw: Path, profile: Path) -> None:
        # Each process has already added its counts to these files, under a lock.
        for path in raw.glob("*.gcda"):
            shutil.copy(path, profile)

    def counts(self, profile: Path) -> dict[str, int]:
        result: dict[str, int] = {}
        for path in profile.glob("*.gcda"):
            try:
                found = gcda.counts(path.read_bytes())
            except ValueError as problem:
                raise HotforgeError(
                    f"cannot read the profile {path.name}: {problem}",
                    "train again, and let every process end by itself",
                ) from None
            result |= {f"{path.name}:{function}": count for function, count in found.items()}
        return result

    def surveyed(self, entry: Path, built: Sequence[Compilation]) -> set[str]:
        return {functions.gcc_key(*each) for each in gcno.saved_checksums(entry)}

    def misses(self, counts: Mapping[str, int], built: Sequence[Compilation]) -> Misses:
        warnings = [line for each in built for line in each.warnings]
        names = tuple(each.name for each in built if each.name)
        trained = Counter(name.rpartition(":")[0] for name, count in counts.items() if count)
        unread = sum(total for file, total in trained.items() if not file.startswith(names))
        mismatches = [line for line in warnings if any(words in line for words in _MISMATCHES)]
        return Misses(mismatches, unread + sum("not found in profile" in w for w in warnings))


def _fortran_beside(compiler: Compiler) -> str | None:
    """The gfortran of the same version. One of another could not share the profile."""
    folder, name = os.path.split(compiler.cc)
    own_name = re.sub(r"g?cc(?=[-\d.]*$)", "gfortran", name)
    names = [f"{folder}/{own_name}", "gfortran", f"gfortran-{compiler.version[0]}"]
    for path in filter(None, map(shutil.which, names[own_name == name :])):
        if numbers(process.run([path, "-dumpfullversion"]).stdout) == compiler.version:
            return path
    return None
