"""Compiles with gcc."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

from hotforge.core import MissingError, process
from hotforge.pgo import parallel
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
from hotforge.pgo.toolchains.gcc_profiles import GccProfiles
from hotforge.probes import Result
from hotforge.probes.internal_api import compilers, numbers

MIN_VERSION = 11
"""The first with -fprofile-prefix-path and today's -dumpbase, which the stable names need."""

_FRAMES_GROW_BY = "--param=max-inline-recursive-depth-auto=0 --param=large-stack-frame-growth="
_LESS_INLINING = "-fno-inline-functions -fno-inline-functions-called-once"
_LATE_PASSES = (
    "schedule-insns2 gcse gcse-after-reload rerun-cse-after-loop crossjumping tree-pre "
    "tree-partial-pre code-hoisting tree-dominator-opts tree-vectorize tree-loop-vectorize "
    "tree-slp-vectorize unswitch-loops peel-loops split-loops split-paths predictive-commoning "
    "ivopts tree-sink tree-reassoc tree-slsr ipa-cp ipa-cp-clone ipa-icf ipa-vrp ipa-bit-cp"
)
_QUICK = (
    *(f"-fno-{name}" for name in _LATE_PASSES.split()),
    *("--param=inline-unit-growth=0", "--param=large-unit-insns=0", "-g0"),
)
"""These leave out work that follows the placing of the counters, so the counts stay the same."""

_KNOBS: Knobs = {
    "lto": {"on": codegen("-flto"), "off": Option()},
    "level": {"own": Option(), "-O3": flags("-O3"), "-O2": flags("-O2")},
    "inlining": {
        "own": Option(),
        "more": codegen("--param=max-inline-insns-auto=100 --param=inline-unit-growth=100"),
    },
    "alignment": {
        "own": Option(),
        "64": codegen("-falign-functions=64 -falign-loops=32 -falign-jumps=32"),
    },
    "unrolling": {"own": Option(), "off": codegen("-fno-unroll-loops -fno-peel-loops")},
    # gcc then moves values out of a loop only while there are registers to hold them.
    "register pressure": {"on": codegen("-fira-loop-pressure"), "off": Option()},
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
    version_parts: ClassVar[int] = 2
    fallback_options = (
        {"lto": "off"},
        dict.fromkeys(["value profiling", "cloning", "register pressure", "jump padding"], "off"),
    )
    jump_padding_flag = "-Wa,-mbranches-within-32B-boundaries"
    # With these, and with `profiles.prior`, gcc takes no code for cold.
    untrained_flags = ("-fprofile-partial-training", "--param=hot-bb-count-ws-permille=1000")
    post_link_flags = ("-fno-reorder-blocks-and-partition",)
    remark_flags = ("-fopt-info-vec-inline-missed-optimized",)
    reproducible_flags = ("-gno-record-gcc-switches",)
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

    def profile_flags(self, profiling: Profiling) -> list[str]:
        if profiling.profile:
            # A worker that was forked or ended inside a function leaves counts that do not add up.
            using = [f"-fprofile-use={profiling.profile}", "-fprofile-correction"]
            return [*using, "-ftest-coverage", "-Wno-coverage-mismatch", "-Wno-missing-profile"]
        update = "prefer-atomic" if profiling.has_threads else "single"
        counting = [f"-fprofile-generate={NOWHERE}", f"-fprofile-update={update}"]
        counting += _QUICK * profiling.is_brief
        # The notes give the functions' names, and nobody debugs this build's variables.
        return [*counting, "-ftest-coverage", "-fno-var-tracking", "-fno-var-tracking-assignments"]

    def runtime_library(self) -> str:
        return process.run([self.compiler.cc, "-print-file-name=libgcov.a"]).stdout.strip()

    def unit_flags(self, name: str, cwd: str, notes: Path) -> list[str]:
        naming = ["-dumpdir", "", "-dumpbase", name, f"-fprofile-prefix-path={cwd}"]
        return [*naming, f"-frandom-seed={name}", f"-fprofile-note={notes}"]

    def merge_flags(self, recipe_flags: Sequence[str]) -> list[str]:
        return ["-flinker-output=nolto-rel", "-flto-partition=balanced", "-frandom-seed=0"]

    def flags_for_jobs(self, merge: Sequence[str]) -> list[str]:
        """gcc copies the command into a makefile, and does not escape these characters."""
        is_safe = not re.search(r"['$\n]", " ".join(merge))
        return [f"-flto={parallel.jobs()}"] * is_safe


def _fortran_beside(compiler: Compiler) -> str | None:
    """The gfortran of the same version. One of another could not share the profile."""
    folder, name = os.path.split(compiler.cc)
    own_name = re.sub(r"g?cc(?=[-\d.]*$)", "gfortran", name)
    names = [f"{folder}/{own_name}", "gfortran", f"gfortran-{compiler.version[0]}"]
    for path in filter(None, map(shutil.which, names[own_name == name :])):
        if numbers(process.run([path, "-dumpfullversion"]).stdout) == compiler.version:
            return path
    return None
