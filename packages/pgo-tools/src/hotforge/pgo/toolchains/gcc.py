"""Profiles with gcc."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from hotforge.core import HotforgeError, MissingError
from hotforge.pgo.toolchains import gcda
from hotforge.pgo.toolchains.base import NOWHERE, Compilation, Compiler, Misses
from hotforge.probes import Result
from hotforge.probes.builtin import compilers

OLDEST = 11
"""The first with -fprofile-prefix-path and today's -dumpbase, which the stable names need."""


@dataclass(frozen=True)
class Gcc:
    compiler: Compiler

    names_units: ClassVar[bool] = True
    version_parts: ClassVar[int] = 2
    tuning: ClassVar[tuple[str, ...]] = ("-fno-plt", "-fno-semantic-interposition")
    runtime_fix: ClassVar[str] = "install gcc's libgcov.a (Debian: apt install libgcc-N-dev)"

    @classmethod
    def around(cls, compiler: Compiler, probed: Result[compilers.Compiler], lto: bool) -> Self:
        if compiler.version[0] < OLDEST:
            raise MissingError(
                f"{compiler.cc} is {compiler}, and hotforge needs gcc {OLDEST} or later",
                "name a newer one, or clang, with --compiler",
            )
        return cls(compiler)

    def lto_flags(self) -> list[str]:
        return ["-flto=auto"]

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
