"""Profiles with clang."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from hotforge.core import MissingError, process
from hotforge.pgo import profdata
from hotforge.pgo.toolchains.base import NOWHERE, Compilation, Compiler, Misses
from hotforge.probes import Result, unmet
from hotforge.probes.builtin import compilers

ATOMIC = "-instrprof-atomic-counter-update-all"
_MERGED = "merged.profdata"


@dataclass(frozen=True)
class Clang:
    compiler: Compiler
    profdata: str

    names_units: ClassVar[bool] = False
    version_parts: ClassVar[int] = 1
    tuning: ClassVar[tuple[str, ...]] = ()
    runtime_fix: ClassVar[str] = (
        "install clang's profile runtime (Debian: apt install libclang-rt-N-dev), and lld for --lto"
    )

    @classmethod
    def around(cls, compiler: Compiler, probed: Result[compilers.Compiler], lto: bool) -> Self:
        if not probed.value or not probed.value.profdata:
            raise MissingError(probed.reason, "; ".join(probed.fixes))
        beside = os.path.join(os.path.dirname(os.path.realpath(compiler.cc)), "ld.lld")
        if lto and not os.path.exists(beside) and unmet("linkers.lld"):
            raise MissingError(
                f"{compiler} needs lld for --lto",
                f"install it (Debian: apt install lld-{compiler.version[0]})",
            )
        return cls(compiler, probed.value.profdata)

    def lto_flags(self) -> list[str]:
        return ["-flto=thin", "-fuse-ld=lld", "-Qunused-arguments"]

    def generate_flags(self) -> list[str]:
        # clang 14 accepts -fprofile-update=atomic here, and ignores it.
        return [f"-fprofile-generate={NOWHERE}", "-mllvm", ATOMIC, "-Qunused-arguments"]

    def use_flags(self, profile: Path) -> list[str]:
        return [
            f"-fprofile-use={profile / _MERGED}",
            "-Wbackend-plugin",
            "-Wno-error=backend-plugin",
            "-Qunused-arguments",
            "-fno-color-diagnostics",
        ]

    def counting_into(self, raw: Path) -> dict[str, str]:
        # With %m each process adds its counts to one file per binary, under a lock.
        return {"LLVM_PROFILE_FILE": str(raw / "%m.profraw")}

    def merge(self, raw: Path, profile: Path) -> None:
        if written := [path for path in sorted(raw.glob("*.profraw")) if path.stat().st_size]:
            process.run([self.profdata, "merge", "-o", profile / _MERGED, *written]).check(
                "merging the profile", "train again, and let every process end by itself"
            )

    def counts(self, profile: Path) -> dict[str, int]:
        merged = profile / _MERGED
        return profdata.counts(merged, self.profdata) if merged.exists() else {}

    def misses(self, counts: Mapping[str, int], built: Sequence[Compilation]) -> Misses:
        # A static function's name starts with its file's, as the command line spelt it.
        sources = {source for each in built for source in each.sources}
        owners = [re.match(r"(.*)[:;]", name) for name, count in counts.items() if count]
        mismatches = [line for each in built for line in each.warnings if "mismatch)" in line]
        return Misses(mismatches, sum(1 for owner in owners if owner and owner[1] not in sources))
