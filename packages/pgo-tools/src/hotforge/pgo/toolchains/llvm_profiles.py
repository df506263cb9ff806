"""What toolchains that write LLVM's profiles have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import process
from hotforge.pgo.profiles import functions, profdata
from hotforge.pgo.toolchains.base import Compilation, Toolchain

ATOMIC = "-instrprof-atomic-counter-update-all"
MERGED = "merged.profdata"


@dataclass(frozen=True)
class LlvmProfiles(Toolchain):
    llvm_profdata: str

    @property
    def profdata_tool(self) -> str:
        return self.llvm_profdata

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

    def write_empty_profile(self, profile: Path) -> None:
        (text := profile / "empty.proftext").write_text(":ir\n")
        process.run([self.llvm_profdata, "merge", "-o", profile / MERGED, text]).check()

    def survey_profile(self, profile: Path, folder: Path) -> None:
        """Given an empty profile, LLVM warns of every function, with its name and its hash."""
        super().survey_profile(profile, folder)
        self.write_empty_profile(folder)

    def surveyed(self, entry: Path, built: Sequence[Compilation]) -> set[str]:
        return {
            functions.llvm_key(name, int(checksum), owner)
            for each in built
            for name, checksum in functions.WARNED_OF.findall("\n".join(each.warnings))
            for owner in ("", *each.sources)
        }

    def counts(self, profile: Path) -> dict[str, int]:
        merged = profile / MERGED
        return profdata.counts(merged, self.llvm_profdata) if merged.exists() else {}
