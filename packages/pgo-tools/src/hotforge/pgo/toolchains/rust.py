"""Compiles with rustc."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from hotforge import probes
from hotforge.core import MissingError, process
from hotforge.pgo import c_compiler
from hotforge.pgo.toolchains import runtime
from hotforge.pgo.toolchains.base import (
    NOWHERE,
    Compiler,
    Knobs,
    Option,
    Profiling,
    Toolchain,
    codegen,
    flags,
)
from hotforge.pgo.toolchains.gcc import Gcc
from hotforge.pgo.toolchains.llvm_profiles import (
    ATOMIC,
    FOR_UNTRAINED_CODE,
    MERGED,
    SMALL_FRAMES,
    SMALLEST_FRAMES,
    attribute_options,
)
from hotforge.pgo.toolchains.rust_profiles import RustProfiles
from hotforge.probes.internal_api import numbers


def _for_llvm(options: Sequence[str]) -> tuple[str, ...]:
    return tuple(f"-Cllvm-args={option}" for option in options)


_KNOBS: Knobs = {
    "units": {"one": flags("-Ccodegen-units=1"), "own": Option()},
    "lto": {"on": flags("-Clto=fat"), "off": Option(), "thin": flags("-Clto=thin")},
    "block order": {
        "own": Option(),
        "ext-tsp": codegen("-Cllvm-args=-enable-ext-tsp-block-placement"),
    },
    "level": {"own": Option(), "2": flags("-Copt-level=2"), "3": flags("-Copt-level=3")},
    "stack frames": {
        "own": Option(),
        "small": Option(flags=_for_llvm(SMALL_FRAMES)),
        "smallest": Option(flags=_for_llvm(SMALLEST_FRAMES)),
    },
}


@dataclass(frozen=True)
class Rust(Toolchain):
    llvm_profdata: str
    gcc: Gcc | None = None
    """Compiles and profiles the build's C. clang's counts would have to fit rustc's own LLVM."""

    language: ClassVar[str] = "Rust"
    version_parts: ClassVar[int] = 3
    fallback_options = ({"lto": "off", "units": "own", "jump padding": "off"},)
    untrained_flags = _for_llvm(FOR_UNTRAINED_CODE)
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
        gcc = None
        with suppress(MissingError):
            gcc = Gcc.find(os.environ.get("CC") or "gcc", project, instrumenting=True)
        return cls(Compiler("rustc", numbers(found.version), found.path, None), found.profdata, gcc)

    @property
    def for_c(self) -> Gcc | None:
        return self.gcc if self.manylinux else None

    def identity(self) -> object:
        return super().identity(), self.gcc and self.gcc.identity()

    def cpu_flags(self, cpu: str) -> tuple[str, ...]:
        return (f"-Ctarget-cpu={cpu}",)

    @property
    def profiles(self) -> RustProfiles:
        return RustProfiles(self.llvm_profdata, self.compiler)

    @property
    def runtime_compiler(self) -> list[str]:
        return [c_compiler.of_system(), "-DFOR_RUST"]

    @property
    def takes_attributes(self) -> bool:
        return self.compiler.version >= (1, 78)  # The first with LLVM 18.

    def own_knobs(self) -> Knobs:
        return _KNOBS

    def profile_flags(self, profiling: Profiling) -> list[str]:
        if profiling.profile:
            options = ["-pgo-warn-missing-function", *attribute_options(profiling.profile)]
            return [f"-Cprofile-use={profiling.profile / MERGED}", *_for_llvm(options)]
        return [f"-Cprofile-generate={NOWHERE}", *_for_llvm([ATOMIC] * profiling.has_threads)]

    def build_runtime(self, recipe_flags: Sequence[str], folder: Path) -> None:
        (folder / "main.rs").write_text("fn main() {}\n")
        own = [flag for flag in recipe_flags if not flag.startswith("-Clto")]
        instrument = self.profile_flags(Profiling())
        runtime.build(
            self,
            folder,
            check=[*own, "--emit=metadata", "main.rs"],
            link=[*own, *instrument, "main.rs", f"-Clink-arg={runtime.OBJECT}"],
            fix="install a rustc that has the profiler runtime, such as rustup's",
        )
