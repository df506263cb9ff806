"""Profiles with gcc."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from hotforge.core import HotforgeError, MissingError
from hotforge.pgo.toolchains import gcda
from hotforge.pgo.toolchains.base import (
    NOWHERE,
    Choice,
    Compilation,
    Compiler,
    Knobs,
    Misses,
    both,
    late,
)
from hotforge.probes import Result
from hotforge.probes.builtin import compilers

OLDEST = 11
"""The first with -fprofile-prefix-path and today's -dumpbase, which the stable names need."""

_KNOBS: Knobs = {
    "lto": {
        "off": Choice(),
        "on": both("-flto=auto"),
        "full": Choice(("-flto=auto",), ("-flto-partition=one",)),
    },
    "level": {"own": Choice(), "-O3": both("-O3"), "-O2": both("-O2")},
    "partial training": {"off": Choice(), "on": late("-fprofile-partial-training")},
    "bolt": {"off": Choice(), "on": Choice((), ("-fno-reorder-blocks-and-partition",), bolt=True)},
    "inlining": {
        "own": Choice(),
        "more": late("--param=max-inline-insns-auto=100 --param=inline-unit-growth=100"),
    },
    "jumps": {"own": Choice(), "unmerged": late("-fno-crossjumping -fno-gcse")},
    "alignment": {"own": Choice(), "64": late("-falign-functions=64 -falign-loops=32")},
    "unrolling": {"own": Choice(), "off": late("-fno-unroll-loops -fno-peel-loops")},
    "visibility": {"own": Choice(), "hidden": both("-fvisibility=hidden")},
    "function order": {"by first call": Choice(), "own": late("-fno-profile-reorder-functions")},
    "interposition": {"off": both("-fno-plt -fno-semantic-interposition"), "own": Choice()},
}


def around(compiler: Compiler, probed: Result[compilers.Compiler]) -> "Gcc":
    if compiler.version[0] < OLDEST:
        raise MissingError(
            f"{compiler.cc} is {compiler}, and hotforge needs gcc {OLDEST} or later",
            "name a newer one, or clang, with --compiler",
        )
    return Gcc(compiler)


@dataclass(frozen=True)
class Gcc:
    compiler: Compiler

    names_units: ClassVar[bool] = True
    version_parts: ClassVar[int] = 2
    runtime_fix: ClassVar[str] = "install gcc's libgcov.a (Debian: apt install libgcc-N-dev)"

    @property
    def knobs(self) -> Knobs:
        return _KNOBS

    def generate_flags(self) -> list[str]:
        return [f"-fprofile-generate={NOWHERE}", "-fprofile-update=prefer-atomic"]

    def use_flags(self, profile: Path) -> list[str]:
        # A worker that was forked or ended inside a function leaves counts that do not add up.
        flags = [f"-fprofile-use={profile}", "-fprofile-correction"]
        for warning in ("missing-profile", "coverage-mismatch"):
            flags += [f"-W{warning}", f"-Wno-error={warning}"]
        return [*flags, "-fdiagnostics-color=never", "-fmessage-length=0"]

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

    def misses(self, counts: Mapping[str, int], built: Sequence[Compilation]) -> Misses:
        warnings = [line for each in built for line in each.warnings]
        names = tuple(each.name for each in built if each.name)
        unread = sum(1 for name, count in counts.items() if count and not name.startswith(names))
        mismatches = [
            line
            for line in warnings
            if "does not match its profile data" in line or "profile count data file" in line
        ]
        return Misses(mismatches, unread + sum("not found in profile" in w for w in warnings))
