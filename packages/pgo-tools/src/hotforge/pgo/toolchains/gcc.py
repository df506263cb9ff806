"""Compiles with gcc."""

import os
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

from hotforge.core import MissingError, process
from hotforge.pgo.toolchains.base import (
    NOWHERE,
    Compiler,
    Injection,
    Knobs,
    Option,
    codegen,
    flags,
)
from hotforge.pgo.toolchains.c_family import STRCMP_KNOB, CToolchain
from hotforge.pgo.toolchains.gcc_profiles import GccProfiles
from hotforge.probes import Result
from hotforge.probes.internal_api import compilers, numbers

MIN_VERSION = 11
"""The first with -fprofile-prefix-path and today's -dumpbase, which the stable names need."""

_FRAMES_GROW_BY = "--param=max-inline-recursive-depth-auto=0 --param=large-stack-frame-growth="
_LESS_INLINING = "-fno-inline-functions -fno-inline-functions-called-once"
_KNOBS: Knobs = {
    "lto": {
        "on": codegen("-flto=auto"),
        "off": Option(),
        "full": codegen("-flto=auto -flto-partition=one"),
    },
    "level": {"own": Option(), "-O3": flags("-O3"), "-O2": flags("-O2")},
    "inlining": {
        "own": Option(),
        "more": codegen("--param=max-inline-insns-auto=100 --param=inline-unit-growth=100"),
    },
    "alignment": {"own": Option(), "64": codegen("-falign-functions=64 -falign-loops=32")},
    "unrolling": {"own": Option(), "off": codegen("-fno-unroll-loops -fno-peel-loops")},
    "function order": {"by first call": Option(), "own": codegen("-fno-profile-reorder-functions")},
    "block order": {"own": Option(), "simple": codegen("-freorder-blocks-algorithm=simple")},
    "strcmp": STRCMP_KNOB,
    "stack frames": {
        "own": Option(),
        "small": codegen(f"--param=large-stack-frame=96 {_FRAMES_GROW_BY}25"),
        "smallest": codegen(f"--param=large-stack-frame=0 {_FRAMES_GROW_BY}0 {_LESS_INLINING}"),
    },
    # gcc 12 can crash when it shares a function's counts among that function's copies.
    "cloning": {"on": Option(), "off": codegen("-fno-ipa-cp-clone")},
    # Its counters use thread-local storage, which a static program's ifunc resolvers run without.
    "value profiling": {"on": Option(), "off": flags("-fno-profile-values -fno-vpt")},
}


@dataclass(frozen=True)
class Gcc(CToolchain):
    family: ClassVar[str] = "gcc"
    cxx_name: ClassVar[str] = "g++"
    version_parts: ClassVar[int] = 2
    strict_from = 14
    names_profile_files: ClassVar[bool] = True
    fallback_options = (
        {"lto": "off"},
        {"value profiling": "off", "cloning": "off", "jump padding": "off"},
    )
    jump_padding_flag = "-Wa,-mbranches-within-32B-boundaries"
    # With these, and with `profiles.prior`, gcc takes no code for cold.
    untrained_flags = ("-fprofile-partial-training", "--param=hot-bb-count-ws-permille=1000")
    early_flags = ("--param=large-stack-frame", "-fno-inline-functions")
    lto_reorders_constructors = True
    post_link_flags = ("-fno-reorder-blocks-and-partition",)
    reproducible_flags = ("-gno-record-gcc-switches",)
    # Resolving the links in each header's path takes over half of gcc's calls about files.
    for_tracing = ("-fno-canonical-system-headers",)
    bare_link_flags = ("-lgcov", "-lc")
    runtime_fix: ClassVar[str] = "install gcc's libgcov.a (Debian: apt install libgcc-{major}-dev)"

    @classmethod
    def from_probe(cls, compiler: Compiler, probed: Result[compilers.Compiler]) -> Self:
        if compiler.version[0] < MIN_VERSION:
            raise MissingError(
                f"{compiler.cc} is {compiler}, and hotforge needs gcc {MIN_VERSION} or later",
                "name a newer one, or clang, with --compiler",
            )
        return cls(replace(compiler, fc=_fortran_beside(compiler)))

    @property
    def profiles(self) -> GccProfiles:
        return GccProfiles()

    def own_knobs(self) -> Knobs:
        return _KNOBS

    def counter_flags(self, injection: Injection) -> list[str]:
        if injection.instrument:
            update = "prefer-atomic" if injection.has_threads else "single"
            counting = [f"-fprofile-generate={NOWHERE}", f"-fprofile-update={update}"]
            # The notes give the functions' names, and nobody debugs this build's variables.
            return [
                *counting,
                "-ftest-coverage",
                "-fno-var-tracking",
                "-fno-var-tracking-assignments",
            ]
        if not injection.profile:
            return []
        # A worker that was forked or ended inside a function leaves counts that do not add up.
        found = [f"-fprofile-use={injection.profile}", "-fprofile-correction"]
        for warning in ("missing-profile", "coverage-mismatch"):
            found += [f"-W{warning}", f"-Wno-error={warning}"]
        found += ["-ftest-coverage"] * injection.survey
        return [*found, "-fdiagnostics-color=never", "-fmessage-length=0"]

    def unwrapped_flags(self, injection: Injection, build_folder: Path) -> list[str]:
        found = super().unwrapped_flags(injection, build_folder)
        return [f"-fprofile-prefix-path={build_folder}", *found] if found else []

    def lto_to_native_command(self, source: Path, target: Path, built_in: str) -> list[str | Path]:
        options = ["-r", "-nostdlib", "-flto", "-flinker-output=nolto-rel"]
        # gcc spells the files in the debug information relative to the folder that it runs in.
        folders = (built_in.lstrip("/") + each for each in ("", "/src", "/build"))
        options += [*(f"-fdebug-prefix-map={each}=." for each in folders), *self.reproducible_flags]
        return [self.compiler.cc, *options, source, "-o", target]


def _fortran_beside(compiler: Compiler) -> str | None:
    """The gfortran of the same version. One of another could not share the profile."""
    folder, name = os.path.split(compiler.cc)
    own_name = re.sub(r"g?cc(?=[-\d.]*$)", "gfortran", name)
    names = [f"{folder}/{own_name}", "gfortran", f"gfortran-{compiler.version[0]}"]
    for path in filter(None, map(shutil.which, names[own_name == name :])):
        if numbers(process.run([path, "-dumpfullversion"]).stdout) == compiler.version:
            return path
    return None
