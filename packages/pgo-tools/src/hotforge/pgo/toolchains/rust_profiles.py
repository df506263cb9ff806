"""Handles the profiles of a Rust build: LLVM's for the crates, and gcc's for any C code."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import HotforgeError, process
from hotforge.pgo.profiles import functions
from hotforge.pgo.toolchains.base import Compilation, Compiler, Misses
from hotforge.pgo.toolchains.gcc_profiles import GccProfiles
from hotforge.pgo.toolchains.llvm_profiles import MERGED, LlvmProfiles

_CRATE = r"(\w+)\.([0-9a-f]{8,})-cgu"
_OF_C = GccProfiles()


@dataclass(frozen=True)
class RustProfiles(LlvmProfiles):
    compiler: Compiler

    # rustc's threads would mix the lines that clang prints in a survey. Its warnings stay whole.
    surveys_apart = True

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

    def write_empty(self, profile: Path) -> None:
        (text := profile / "empty.proftext").write_text(":ir\n")
        process.run([self.llvm_profdata, "merge", "-o", profile / MERGED, text]).check()

    def surveyed(self, entry: Path, built: Sequence[Compilation]) -> set[str]:
        return {
            functions.llvm_key(name, int(checksum), owner)
            for each in built
            for name, checksum in functions.WARNED_OF.findall("\n".join(each.warnings))
            for owner in ("", *each.sources)
        } | _OF_C.surveyed(entry, built)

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

    def misses(self, counts: Mapping[str, int], built: Sequence[Compilation]) -> Misses:
        """Code that the linker dropped has no profile either, so only renamed crates count."""
        warnings = [line for each in built for line in each.warnings]
        compiled = {match.groups() for line in warnings if (match := re.search(_CRATE, line))}
        owners = {n: match[1] for n in counts if counts[n] and (match := re.match(_CRATE, n))}
        names = {name for name, _ in compiled}
        # Two versions of one crate may be in a build, and only one of them in the warnings.
        known = {
            crate[0] for crate in compiled if any(n.startswith(".".join(crate)) for n in counts)
        }
        renamed = [function for function, crate in owners.items() if crate in names - known]
        mismatches = [w for w in warnings if "mismatch)" in w and "mismatch) main " not in w]
        in_c = {name: count for name, count in counts.items() if ".gcda:" in name}
        of_gcc = _OF_C.misses(in_c, built)
        return Misses([*mismatches, *of_gcc.mismatches], [*renamed, *of_gcc.functions])
