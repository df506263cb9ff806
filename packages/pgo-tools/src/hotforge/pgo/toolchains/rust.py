"""Profiles with rustc."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from hotforge import probes
from hotforge.core import HotforgeError, MissingError, process
from hotforge.pgo.toolchains import runtime, wrappers
from hotforge.pgo.toolchains.base import (
    NOWHERE,
    Compilation,
    Compiler,
    Injection,
    Knobs,
    Misses,
    Option,
    WrapperSite,
    codegen,
    flags,
)
from hotforge.pgo.toolchains.llvm_profiles import ATOMIC, MERGED, LlvmProfiles
from hotforge.probes.internal_api import numbers

_KNOBS: Knobs = {
    "units": {"one": flags("-Ccodegen-units=1"), "own": Option()},
    "lto": {"on": flags("-Clto=fat"), "own": Option(), "thin": flags("-Clto=thin")},
    "block order": {
        "own": Option(),
        "ext-tsp": codegen("-Cllvm-args=-enable-ext-tsp-block-placement"),
    },
    "partial training": {"off": Option(), "on": codegen("-Cllvm-args=-pgso=false")},
    "level": {"own": Option(), "2": flags("-Copt-level=2"), "3": flags("-Copt-level=3")},
}
_CRATE = r"(\w+)\.([0-9a-f]{8,})-cgu"


@dataclass(frozen=True)
class Rust(LlvmProfiles):
    language: ClassVar[str] = "Rust"
    version_parts: ClassVar[int] = 3
    fallback_options = ({"lto": "own", "units": "own", "jump padding": "off"},)
    jump_padding_flag = "-Cllvm-args=-x86-branches-within-32B-boundaries"

    @classmethod
    def find(cls, name: str, project: Path, *, instrumenting: bool) -> Self | None:
        """The rustc that cargo would use in the project, which a rust-toolchain file may choose."""
        if name != "rustc":
            return None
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
        return cls(Compiler("rustc", numbers(found.version), found.path, None), found.profdata)

    def own_knobs(self) -> Knobs:
        return _KNOBS

    def profile_flags(self, injection: Injection) -> list[str]:
        if injection.instrument:
            return [f"-Cprofile-generate={NOWHERE}", f"-Cllvm-args={ATOMIC}"]
        if injection.profile:
            use = f"-Cprofile-use={injection.profile / MERGED}"
            return [use, "-Cllvm-args=-pgo-warn-missing-function"]
        return []

    def build_runtime(self, recipe_flags: Sequence[str], folder: Path) -> None:
        (folder / "main.rs").write_text("fn main() {}\n")
        own = [flag for flag in recipe_flags if not flag.startswith("-Clto")]
        instrument = self.profile_flags(Injection(instrument=True))
        runtime.build(
            self.compiler,
            folder,
            cc=[shutil.which("cc") or "cc", "-DFOR_RUST"],
            check=[*own, "--emit=metadata", "main.rs"],
            link=[*own, *instrument, "main.rs", f"-Clink-arg={runtime.OBJECT}"],
            fix="install a rustc that has the profiler runtime, such as rustup's",
        )

    def write_wrappers(self, site: WrapperSite, env: Mapping[str, str]) -> dict[str, str]:
        config, wrapper = wrappers.common_config(self, site), site.root / "wrappers/rustc-wrapper"
        lto = [flag for flag in site.injection.flags if flag.startswith("-Clto")]
        config["flags"] = [flag for flag in site.injection.flags if flag not in lto]
        config["flags"].append(f"--remap-path-prefix={site.root}=.")
        wrappers.save_config(site, config)
        wrappers.write_wrapper(wrapper, "rustc_wrapper.py", site)
        env = dict(env)
        if lto:  # cargo must know of it, since the libraries are then compiled differently.
            env["CARGO_PROFILE_RELEASE_LTO"] = lto[-1].partition("=")[2] or "fat"
        return env | {
            "RUSTC": self.compiler.cc,
            "RUSTC_WRAPPER": str(wrapper),
            # In a folder that the user's settings share between builds, nothing would be compiled.
            "CARGO_TARGET_DIR": str(site.root / "src/target"),
            "CARGO_BUILD_BUILD_DIR": str(site.root / "src/target"),
            "CARGO_INCREMENTAL": "0",
            "CARGO_PROFILE_RELEASE_BUILD_OVERRIDE_OPT_LEVEL": "0",
        }

    def require_readable(self, profile: Path, scratch: Path) -> None:
        """rustc succeeds with a profile that it cannot read. Only its output shows which it was."""
        (scratch / "canary.rs").write_text("#[no_mangle] pub fn one(x: u8) -> u8 { x / 3 }\n")
        use = self.profile_flags(Injection(profile=profile))
        options = ["-O", "--crate-type=lib", "--emit=llvm-ir=-", *use]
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
        owners = [match.groups() for n in counts if counts[n] and (match := re.match(_CRATE, n))]
        names = {name for name, _ in compiled}
        # Two versions of one crate may be in a build, and only one of them in the warnings.
        known = {
            crate[0] for crate in compiled if any(n.startswith(".".join(crate)) for n in counts)
        }
        renamed = sum(1 for name, _ in owners if name in names - known)
        mismatches = [w for w in warnings if "mismatch)" in w and "mismatch) main " not in w]
        return Misses(mismatches, renamed)
