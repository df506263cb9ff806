"""Profiles with rustc."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from hotforge import probes
from hotforge.core import HotforgeError, MissingError, process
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
from hotforge.pgo.toolchains.llvm_profiles import ATOMIC, MERGED, LlvmProfiles
from hotforge.probes.text import numbers

_KNOBS: Knobs = {
    "units": {"one": both("-Ccodegen-units=1"), "own": Choice()},
    "lto": {"on": both("-Clto=fat"), "own": Choice(), "thin": both("-Clto=thin")},
    "bolt": {"off": Choice(), "on": Choice(bolt=True)},
    "block order": {
        "own": Choice(),
        "ext-tsp": late("-Cllvm-args=-enable-ext-tsp-block-placement"),
    },
    "partial training": {"off": Choice(), "on": late("-Cllvm-args=-pgso=false")},
    "level": {"own": Choice(), "2": both("-Copt-level=2"), "3": both("-Copt-level=3")},
}
_CRATE = r"(\w+)\.([0-9a-f]{8,})-cgu"


def find(project: Path) -> "Rust":
    """The rustc that cargo would use there, which a rust-toolchain file may choose."""
    environ = {**os.environ, "RUSTUP_AUTO_INSTALL": "0"}
    if rustc := shutil.which(environ.get("RUSTC") or "rustc"):
        asked = process.run([rustc, "--print", "sysroot"], cwd=project, env=environ, timeout=60)
        if not asked.ok:
            cause = f"rustc does not run in the project: {asked.stderr.strip()}"
            raise MissingError(cause, "install the toolchain that the project asks for")
        environ["PATH"] = f"{asked.stdout.strip()}/bin:{environ.get('PATH', os.defpath)}"
    probed = probes.probe("rust", host=probes.Host(environ=environ))
    if not (found := probed.value) or not found.cargo:
        raise MissingError(probed.reason, "; ".join(probed.fixes))
    if not found.profdata:
        major = numbers(found.llvm)[0]
        raise MissingError(
            f"rustc {found.version} needs the llvm-profdata of LLVM {major}",
            f"rustup component add llvm-tools, or put conda-forge's llvm-tools={major} on PATH",
        )
    return Rust(Compiler("rustc", numbers(found.version), found.path, None), found.profdata)


@dataclass(frozen=True)
class Rust(LlvmProfiles):
    names_units: ClassVar[bool] = False
    version_parts: ClassVar[int] = 3
    runtime_fix: ClassVar[str] = "install a rustc that has the profiler runtime, such as rustup's"

    @property
    def knobs(self) -> Knobs:
        return _KNOBS

    def generate_flags(self) -> list[str]:
        return [f"-Cprofile-generate={NOWHERE}", f"-Cllvm-args={ATOMIC}"]

    def use_flags(self, profile: Path) -> list[str]:
        return [f"-Cprofile-use={profile / MERGED}", "-Cllvm-args=-pgo-warn-missing-function"]

    def require_readable(self, profile: Path, scratch: Path) -> None:
        """rustc succeeds with a profile that it cannot read. Only its output shows which it was."""
        (scratch / "canary.rs").write_text("#[no_mangle] pub fn one(x: u8) -> u8 { x / 3 }\n")
        flags = ["-O", "--crate-type=lib", "--emit=llvm-ir=-", *self.use_flags(profile)]
        finished = process.run([self.compiler.cc, *flags, "canary.rs"], cwd=scratch)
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
        owners = [match.groups() for n in counts if counts[n] and (match := re.match(_CRATE, n))]
        names = {name for name, _ in compiled}
        # Two versions of one crate may be in a build, and only one of them in the warnings.
        known = {
            crate[0] for crate in compiled if any(n.startswith(".".join(crate)) for n in counts)
        }
        renamed = sum(1 for name, _ in owners if name in names - known)
        mismatches = [w for w in warnings if "mismatch)" in w and "mismatch) main " not in w]
        return Misses(mismatches, renamed)
