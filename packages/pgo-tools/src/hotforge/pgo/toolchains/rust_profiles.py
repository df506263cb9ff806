"""Handles the profiles of a Rust build: LLVM's for the crates, and gcc's for any C code."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import HotforgeError, process
from hotforge.pgo.profiles import functions
from hotforge.pgo.profiles.functions import Counted
from hotforge.pgo.toolchains.base import Compiler, Listing
from hotforge.pgo.toolchains.gcc_profiles import GccProfiles
from hotforge.pgo.toolchains.llvm_profiles import MERGED, LlvmProfiles

SURVEYED = "surveyed: "
"""Starts each warning of a build with an empty profile, in which LLVM warns of every function."""

_OF_C = GccProfiles()


@dataclass(frozen=True)
class RustProfiles(LlvmProfiles):
    compiler: Compiler

    def counting_into(self, raw: Path) -> dict[str, str]:
        return super().counting_into(raw) | _OF_C.counting_into(raw)

    def merge(self, raw: Path, profile: Path) -> None:
        super().merge(raw, profile)
        _OF_C.merge(raw, profile)

    def combine(self, parts: Sequence[tuple[int, Path]], profile: Path) -> None:
        super().combine(parts, profile)
        _OF_C.combine(parts, profile)

    def counts(self, profile: Path) -> dict[str, int]:
        return super().counts(profile) | _OF_C.counts(profile)

    def listed(self, listing: Listing) -> set[str]:
        lines = (each for each in listing.messages if each.startswith(SURVEYED))
        warned = filter(None, map(functions.WARNED_OF.search, lines))
        return {functions.llvm_key(found[1], int(found[2])) for found in warned}

    def unused(self, counted: Sequence[Counted], listing: Listing) -> list[Counted]:
        in_c = [each for each in counted if ".gcda:" in each.key]
        in_rust = [each for each in counted if ".gcda:" not in each.key]
        return super().unused(in_rust, listing) + _OF_C.unused(in_c, listing)

    def require_readable(self, profile: Path, scratch: Path) -> None:
        """rustc succeeds with a profile that it cannot read. Only its output shows which it was."""
        (scratch / "canary.rs").write_text("#[no_mangle] pub fn one(x: u8) -> u8 { x / 3 }\n")
        options = [
            "-O",
            "--crate-type=lib",
            "--emit=llvm-ir=-",
            f"-Cprofile-use={profile / MERGED}",
        ]
        finished = process.run([self.compiler.cc, *options, "canary.rs"], cwd=scratch)
        if "ProfileSummary" not in finished.stdout:
            why = finished.stderr.strip() or "it gives no reason"
            raise HotforgeError(
                f"{self.compiler} would ignore the profile: {why}",
                "train again, with the llvm-profdata of rustc's own LLVM version",
            )
