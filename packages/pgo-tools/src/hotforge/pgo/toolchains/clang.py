"""Compiles with clang."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import ClassVar, Self

from hotforge.core import MissingError, process
from hotforge.pgo.toolchains.base import (
    NOWHERE,
    Compiler,
    Knobs,
    Option,
    Profiling,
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
    LlvmProfiles,
    attribute_options,
)
from hotforge.probes import Result, unmet
from hotforge.probes.internal_api import compilers

_LLD = "-fuse-ld=lld"
_LIKE_GNU_LD = "-Wl,--undefined-version"
"""Unlike GNU ld, lld refuses a version script that names a symbol which is not there."""
_FROM_LIBGCC = "-Wl,-u,__udivti3,-u,__umodti3,-u,__divti3,-u,__modti3"
"""A call of these that LTO brings about would go to libgcc_s, on which the binary then depends."""
_AS_LLVM_OPTIONS = {
    "-falign-loops=32": "-align-loops=32",
    "-mbranches-within-32B-boundaries": "-x86-branches-within-32B-boundaries",
}
"""Flags that bitcode does not carry, and the option that tells the linker of each."""


def _for_llvm(options: Sequence[str]) -> tuple[str, ...]:
    return tuple(word for option in options for word in ("-mllvm", option))


_QUICK = _for_llvm(["-inline-threshold=0", "-fast-isel"])
"""These leave out work that follows the placing of the counters, so the counts stay the same."""

_FOR_DISPATCH = (
    "-tail-dup-size=20",
    "-tail-dup-placement-threshold=12",
    "-align-all-nofallthru-blocks=5",
    "-inline-threshold=1000",
    "-hot-callsite-threshold=9000",
)
"""They give each of an interpreter's operations its own jump to the next, and inline its work."""

_KNOBS: Knobs = {
    "block order": {"ext-tsp": codegen("-mllvm -enable-ext-tsp-block-placement"), "own": Option()},
    "level": {"own": Option(), "-O3": flags("-O3"), "-O2": flags("-O2")},
    "lto": {"on": flags("-flto"), "off": Option()},
    "alignment": {"own": Option(), "64": codegen("-falign-functions=64 -falign-loops=32")},
    "dispatch": {"own": Option(), "threaded": Option(codegen_flags=_for_llvm(_FOR_DISPATCH))},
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
    version_parts: ClassVar[int] = 1
    gains_from_o3 = True
    fallback_options = ({"lto": "off"}, {"jump padding": "off"})
    remark_flags = (
        *_for_llvm(["-pass-remarks=loop-vectorize", "-pass-remarks-analysis=loop-vectorize"]),
        *_for_llvm(["-pass-remarks-missed=inline|loop-vectorize"]),
    )
    for_interposition = ("-fsemantic-interposition",)
    for_traps = ("-ffp-exception-behavior=maytrap",)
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
    def profiles(self) -> LlvmProfiles:
        return LlvmProfiles(self.llvm_profdata)

    @property
    def takes_attributes(self) -> bool:
        return self.compiler.version[0] >= 18

    def own_knobs(self) -> Knobs:
        lacking = [] if self.has_lld else ["lto"]
        if self.compiler.version[0] < 18:  # Before that, ext-TSP is very slow on a large function.
            lacking.append("block order")
        if self.compiler.version[0] < 15:
            lacking.append("stack frames")
        return {name: knob for name, knob in _KNOBS.items() if name not in lacking}

    def profile_flags(self, profiling: Profiling) -> list[str]:
        if not profiling.profile:
            # clang 14 accepts -fprofile-update=atomic here, and ignores it.
            atomic = ["-mllvm", ATOMIC] * profiling.has_threads
            quick = _QUICK * profiling.is_brief
            return [f"-fprofile-generate={NOWHERE}", *atomic, *quick, "-Qunused-arguments"]
        found = [f"-fprofile-use={profiling.profile / MERGED}", "-fno-color-diagnostics"]
        found += ["-Wbackend-plugin", "-Wno-error=backend-plugin", "-Qunused-arguments"]
        found += _for_llvm(attribute_options(profiling.profile))
        if profiling.lists_functions:
            is_recent = self.compiler.version[0] >= 16
            found += _for_llvm(
                ["-pgo-trace-func-hash=" if is_recent else "-pgo-view-raw-counts=text"]
            )
        return found

    def runtime_library(self) -> str:
        steps = process.run([self.compiler.cc, "-###", "-fprofile-generate", "-x", "c", os.devnull])
        found = re.search(r'"([^"]*libclang_rt\.profile[^"]*)"', steps.stderr)
        return found[1] if found else "-lclang_rt.profile"

    def unit_flags(self, name: str, cwd: str, notes: Path) -> list[str]:
        """A static function is then known by its file's name, wherever the project is built."""
        return [
            *_for_llvm(["-static-func-full-module-prefix=false"]),
            "-Wno-unknown-warning-option",
        ]

    def lto_link_flags(self, recipe_flags: Sequence[str]) -> list[str]:
        return [*self.merge_flags(recipe_flags), _LIKE_GNU_LD, _FROM_LIBGCC]

    def merge_flags(self, recipe_flags: Sequence[str]) -> list[str]:
        options = [value for flag, value in pairwise(recipe_flags) if flag == "-mllvm"]
        options += [_AS_LLVM_OPTIONS[flag] for flag in recipe_flags if flag in _AS_LLVM_OPTIONS]
        return [_LLD, "-Qunused-arguments", *(f"-Wl,-mllvm,{option}" for option in options)]
