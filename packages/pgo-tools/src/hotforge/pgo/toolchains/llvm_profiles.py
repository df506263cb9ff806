"""Handles LLVM's profiles, which clang and rustc write."""

import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import process
from hotforge.pgo.profiles import functions, profdata
from hotforge.pgo.profiles.functions import Counted
from hotforge.pgo.toolchains.base import Listing, ProfileTools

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

FOR_SMALL_FRAME = ("inline-max-stacksize=0", "minsize")
"""Ever stronger attributes that keep one function's frame small. They need no new training."""

_LISTED = re.compile(r"(?:Funcname=|Dump Function )(.+?),? Hash(?:=|: )(\d+)")
"""A function's name and hash, as clang lists them."""
_OWNER_FOLDER = re.compile(r"(?m)^[^#\n]*/(?=[^/\n]+[:;][^/\n]+$)")


def attribute_options(profile: Path) -> list[str]:
    path = profile / profdata.ATTRIBUTES
    return [f"-forceattrs-csv-path={path}"] * path.exists()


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

    def write_empty(self, profile: Path) -> None:
        self._write(":ir\n", profile)

    def without_folders(self, profile: Path) -> None:
        """Let the profile know a static function by the name of its file, and not by its path."""
        text = profdata.as_text(profile / MERGED, self.llvm_profdata)
        self._write(_OWNER_FOLDER.sub("", text), profile)

    def _write(self, text: str, profile: Path) -> None:
        with tempfile.NamedTemporaryFile(buffering=0) as copy:
            copy.write(os.fsencode(text))
            merge = [self.llvm_profdata, "merge", "-o", str(profile / MERGED), copy.name]
            process.run(merge).check("writing the profile")

    def unused(self, counted: Sequence[Counted], listing: Listing) -> list[Counted]:
        """Without a list of all functions, the compiler's warnings tell which have changed."""
        if keys := self.listed(listing):
            return [each for each in counted if each.key not in keys]
        warned = (functions.WARNED_OF.search(e) for e in listing.messages if "mismatch)" in e)
        # Programs that training never ran have functions of the same names, such as main.
        changed = {functions.bare_name(found[1]) for found in warned if found} - {"main"}
        return [each for each in counted if each.name in changed]

    def listed(self, listing: Listing) -> set[str]:
        lines = filter(None, map(_LISTED.match, listing.messages))
        return {functions.llvm_key(found[1], int(found[2])) for found in lines}
