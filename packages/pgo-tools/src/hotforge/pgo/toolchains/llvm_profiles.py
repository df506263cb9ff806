"""Handles LLVM's profiles, which clang and rustc write."""

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import process
from hotforge.pgo.profiles import functions, profdata
from hotforge.pgo.toolchains.base import Compilation, Misses, ProfileTools

ATOMIC = "-instrprof-atomic-counter-update-all"
MERGED = "merged.profdata"
FOR_UNTRAINED_CODE = (
    "-pgso=false",
    "-inline-cold-callsite-threshold=250",
    "-inlinecold-threshold=250",
    "-loop-vectorize-with-block-frequency=false",
)
"""LLVM's options that optimise, inline and vectorise cold code as if there were no profile."""
SMALL_FRAMES = ("-inline-max-stacksize=48",)
SMALLEST_FRAMES = ("-inline-max-stacksize=0", "-hot-callsite-threshold=250")
"""These also limit the inlining that precedes instrumentation, so they need their own training."""

_SURVEYED = re.compile(r"(?:Funcname=|Dump Function )(.+?),? Hash(?:=|: )(\d+)")
"""A function's name and hash, as clang prints them in a survey."""
_FULL_LTO_MODULE = "ld-temp.o"
"""Under full LTO, context-sensitive counters are added to one module of this name."""


@dataclass(frozen=True)
class LlvmProfiles(ProfileTools):
    llvm_profdata: str

    def counting_into(self, raw: Path) -> dict[str, str]:
        # With %m each process adds its counts to one file per binary, under a lock.
        return {"LLVM_PROFILE_FILE": str(raw / "%m.profraw")}

    def merge(self, raw: Path, profile: Path) -> None:
        if parts := [path for path in sorted(raw.glob("*.profraw")) if path.stat().st_size]:
            merged = profile / MERGED
            if merged.exists():
                parts.append(merged)
            process.run([self.llvm_profdata, "merge", "-o", raw / MERGED, *parts]).check(
                "merging the profile", "train again, and let every process end by itself"
            )
            merged.write_bytes((raw / MERGED).read_bytes())

    def combine(self, parts: Sequence[tuple[int, Path]], profile: Path) -> None:
        lines = [
            f"{weight},{path}\n"
            for weight, folder in parts
            for path in sorted([*folder.glob("*.profraw"), *folder.glob(MERGED)])
        ]
        with tempfile.NamedTemporaryFile(buffering=0) as inputs:
            inputs.write(os.fsencode("".join(lines)))
            command = [self.llvm_profdata, "merge", "-f", inputs.name, "-o", str(profile / MERGED)]
            if lines:
                process.run(command).check("adding up the counts", "collect them again")

    def counts(self, profile: Path) -> dict[str, int]:
        merged = profile / MERGED
        return profdata.counts(merged, self.llvm_profdata) if merged.exists() else {}


class ClangProfiles(LlvmProfiles):
    def surveyed(self, entry: Path, built: Sequence[Compilation]) -> set[str]:
        return {
            functions.llvm_key(found[1].replace(";", ":").rpartition(":")[2], int(found[2]), owner)
            for each in built
            for found in filter(None, map(_SURVEYED.match, each.warnings))
            for owner in ("", *each.sources)
        }

    def misses(self, counts: Mapping[str, int], built: Sequence[Compilation]) -> Misses:
        # A static function's name starts with its file's, as the command line spelt it.
        owners = {name: re.match(r"(.*)[:;]", name) for name in counts}
        profiled = {owner[1] for owner in owners.values() if owner}
        profiled |= {source for each in built if each.is_trained for source in each.sources}
        sources = {_FULL_LTO_MODULE, *(source for each in built for source in each.sources)}
        moved = [
            n for n, owner in owners.items() if owner and counts[n] and owner[1] not in sources
        ]
        # Programs that training never ran have functions of the same names, such as main, and a
        # file may be compiled again for them with other macros. Those mismatches are no loss.
        warned = [(each, [w for w in each.warnings if "mismatch)" in w]) for each in built]
        suspect = profiled - {
            source for each, lines in warned if not lines for source in each.sources
        }
        mismatches = [line for each, lines in warned if suspect & {*each.sources} for line in lines]
        return Misses(mismatches, moved)
