"""Compiles with clang."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import ClassVar, Self

from hotforge.core import MissingError
from hotforge.pgo.toolchains import wrappers
from hotforge.pgo.toolchains.base import (
    NOWHERE,
    Compiler,
    Injection,
    Knobs,
    Option,
    WrapperSite,
    codegen,
    flags,
)
from hotforge.pgo.toolchains.c_family import STRCMP_KNOB, CToolchain
from hotforge.pgo.toolchains.llvm_profiles import (
    ATOMIC,
    FOR_UNTRAINED_CODE,
    MERGED,
    SMALL_FRAMES,
    SMALLEST_FRAMES,
    ClangProfiles,
)
from hotforge.probes import Result, unmet
from hotforge.probes.internal_api import compilers

# Unlike GNU ld, lld refuses a version script that names a symbol which is not there.
_LLD = "-fuse-ld=lld -Wl,--undefined-version -Qunused-arguments"
# A call of these that LTO brings about would go to libgcc_s, on which the binary then depends.
_LLD += " -Wl,-u,__udivti3,-u,__umodti3,-u,__divti3,-u,__modti3"
_AS_LLVM_OPTIONS = {
    "-falign-loops=32": "-align-loops=32",
    "-mbranches-within-32B-boundaries": "-x86-branches-within-32B-boundaries",
}
"""Flags that bitcode does not carry, and the option that tells the linker of each."""


def _for_llvm(options: Sequence[str]) -> tuple[str, ...]:
    return tuple(word for option in options for word in ("-mllvm", option))


_KNOBS: Knobs = {
    "context-sensitive": {"off": Option(), "on": Option(context_sensitive=True)},
    "block order": {"own": Option(), "ext-tsp": codegen("-mllvm -enable-ext-tsp-block-placement")},
    "level": {"own": Option(), "-O3": flags("-O3"), "-O2": flags("-O2")},
    "lto": {"on": flags(f"-flto=thin {_LLD}"), "full": flags(f"-flto {_LLD}"), "off": Option()},
    "alignment": {"own": Option(), "64": codegen("-falign-functions=64 -falign-loops=32")},
    "strcmp": STRCMP_KNOB,
    "stack frames": {
        "own": Option(),
        "small": Option(flags=_for_llvm(SMALL_FRAMES)),
        "smallest": Option(flags=_for_llvm(SMALLEST_FRAMES)),
    },
}


@dataclass(frozen=True)
class Clang(CToolchain):
    llvm_profdata: str
    has_lld: bool

    family: ClassVar[str] = "clang"
    cxx_name: ClassVar[str] = "clang++"
    version_parts: ClassVar[int] = 1
    strict_from = 15
    gains_from_o3 = True
    fallback_options = ({"lto": "off"}, {"jump padding": "off"})
    # Unlike gcc, clang would inline a library's functions that a program or LD_PRELOAD replaces.
    leading_flags = ("-fsemantic-interposition", "-Qunused-arguments")
    # clang would define and export a function that glibc's headers offer only for inlining.
    for_weak_pragmas = ("-D__NO_INLINE__",)
    untrained_flags = _for_llvm(FOR_UNTRAINED_CODE)
    jump_padding_flag = "-mbranches-within-32B-boundaries"
    runtime_fix: ClassVar[str] = (
        "install clang's profile runtime (Debian: "
        "apt install libclang-rt-{major}-dev{architecture}), and lld for --lto"
    )

    @classmethod
    def from_probe(cls, compiler: Compiler, probed: Result[compilers.Compiler]) -> Self:
        if not probed.value or not probed.value.profdata:
            raise MissingError(probed.reason, "; ".join(probed.fixes))
        beside = os.path.join(os.path.dirname(os.path.realpath(compiler.cc)), "ld.lld")
        has_lld = os.path.exists(beside) or not unmet("linkers.lld")
        return cls(compiler, probed.value.profdata, has_lld)

    @property
    def profiles(self) -> ClangProfiles:
        return ClangProfiles(self.llvm_profdata)

    def own_knobs(self) -> Knobs:
        lacking = [] if self.has_lld else ["lto"]
        if self.compiler.version[0] < 14:
            lacking.append("block order")
        if self.compiler.version[0] < 15:
            lacking.append("stack frames")
        return {name: knob for name, knob in _KNOBS.items() if name not in lacking}

    def counter_flags(self, injection: Injection) -> list[str]:
        found = []
        if injection.profile:
            found += [f"-fprofile-use={injection.profile / MERGED}", "-fno-color-diagnostics"]
            found += ["-Wbackend-plugin", "-Wno-error=backend-plugin"]
        if injection.survey:
            is_recent = self.compiler.version[0] >= 16
            found += [
                "-mllvm",
                "-pgo-trace-func-hash=" if is_recent else "-pgo-view-raw-counts=text",
            ]
        if injection.instrument:
            kind = "cs-profile" if injection.profile else "profile"
            found.append(f"-f{kind}-generate={NOWHERE}")
            # clang 14 accepts -fprofile-update=atomic here, and ignores it.
            found += ["-mllvm", ATOMIC] * injection.has_threads
            # The first counters are placed before LTO begins, so it would only take time.
            if not injection.profile and any(flag.startswith("-flto") for flag in injection.flags):
                found.append("-fno-lto")
        return [*found, "-Qunused-arguments"] if found else []

    def for_linker(self, codegen_flags: Sequence[str], flags: Sequence[str]) -> tuple[str, ...]:
        if not any(flag.startswith("-flto") for flag in flags):
            return ()
        options = [value for flag, value in pairwise([*flags, *codegen_flags]) if flag == "-mllvm"]
        options += [_AS_LLVM_OPTIONS[flag] for flag in codegen_flags if flag in _AS_LLVM_OPTIONS]
        return tuple(f"-Wl,-mllvm,{option}" for option in options)

    def write_wrappers(self, site: WrapperSite, env: Mapping[str, str]) -> dict[str, str]:
        # Objects are bitcode under LTO, which the archiver of another LLVM version cannot read.
        if any(flag.startswith("-flto") for flag in site.injection.flags):
            tools = Path(os.path.realpath(self.llvm_profdata)).parent
            for name in ("ar", "ranlib", "nm"):
                if (own := tools / f"llvm-{name}").exists():
                    for alias in (name, own.name):
                        line = f'exec {shlex.quote(str(own))} "$@"'
                        wrappers.write_script(site.root / "wrappers" / alias, line)
        return super().write_wrappers(site, env)

    def lto_to_native_command(self, source: Path, target: Path, built_in: str) -> list[str | Path]:
        options = ["-O2", "-fPIC", "-ffunction-sections", "-fdata-sections", "-fno-addrsig"]
        return [self.compiler.cc, *options, "-c", "-x", "ir", source, "-o", target]
