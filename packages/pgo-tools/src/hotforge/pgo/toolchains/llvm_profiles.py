"""What clang and rustc have in common."""

from dataclasses import dataclass
from pathlib import Path

from hotforge.core import process
from hotforge.pgo import profdata
from hotforge.pgo.toolchains.base import Compiler

ATOMIC = "-instrprof-atomic-counter-update-all"
MERGED = "merged.profdata"


@dataclass(frozen=True)
class LlvmProfiles:
    compiler: Compiler
    profdata: str

    def counting_into(self, raw: Path) -> dict[str, str]:
        # With %m each process adds its counts to one file per binary, under a lock.
        return {"LLVM_PROFILE_FILE": str(raw / "%m.profraw")}

    def merge(self, raw: Path, profile: Path) -> None:
        if written := [path for path in sorted(raw.glob("*.profraw")) if path.stat().st_size]:
            merged = profile / MERGED
            written += [merged] * merged.exists()
            process.run([self.profdata, "merge", "-o", raw / MERGED, *written]).check(
                "merging the profile", "train again, and let every process end by itself"
            )
            merged.write_bytes((raw / MERGED).read_bytes())

    def counts(self, profile: Path) -> dict[str, int]:
        merged = profile / MERGED
        return profdata.counts(merged, self.profdata) if merged.exists() else {}
