"""Profiles with clang."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from hotforge.core import MissingError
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
from hotforge.probes import Result, unmet
from hotforge.probes.builtin import compilers

_LLD = "-fuse-ld=lld -Qunused-arguments"
_NEEDS_LLD = ("lto", "function order")
_LINKED_WHOLE = "ld-temp.o"
"""Under full LTO, context-sensitive counters are added to one module of this name."""
_KNOBS: Knobs = {
    "context-sensitive": {"off": Choice(), "on": Choice(context_sensitive=True)},
    "block order": {"own": Choice(), "ext-tsp": late("-mllvm -enable-ext-tsp-block-placement")},
    "level": {"own": Choice(), "-O3": both("-O3"), "-O2": both("-O2")},
    "lto": {"on": both(f"-flto=thin {_LLD}"), "full": both(f"-flto {_LLD}"), "off": Choice()},
    "bolt": {"off": Choice(), "on": Choice(bolt=True)},
    "partial training": {"off": Choice(), "on": late("-mllvm -pgso=false")},
    "function order": {"own": Choice(), "by calls": late(f"-ffunction-sections {_LLD}")},
    "alignment": {"own": Choice(), "64": late("-falign-functions=64 -falign-loops=32")},
    "visibility": {"own": Choice(), "hidden": both("-fvisibility=hidden")},
    "interposition": {"off": both("-fno-plt -fno-semantic-interposition"), "own": Choice()},
}


def around(compiler: Compiler, probed: Result[compilers.Compiler]) -> "Clang":
    if not probed.value or not probed.value.profdata:
        raise MissingError(probed.reason, "; ".join(probed.fixes))
    beside = os.path.join(os.path.dirname(os.path.realpath(compiler.cc)), "ld.lld")
    has_lld = os.path.exists(beside) or not unmet("linkers.lld")
    return Clang(compiler, probed.value.profdata, has_lld)


@dataclass(frozen=True)
class Clang(LlvmProfiles):
    has_lld: bool

    names_units: ClassVar[bool] = False
    version_parts: ClassVar[int] = 1
    runtime_fix: ClassVar[str] = (
        "install clang's profile runtime (Debian: apt install libclang-rt-N-dev), and lld for --lto"
    )

    @property
    def knobs(self) -> Knobs:
        lacking = [*_NEEDS_LLD * (not self.has_lld)]
        lacking += ["block order"] * (self.compiler.version[0] < 14)
        return {name: knob for name, knob in _KNOBS.items() if name not in lacking}

    def generate_flags(self) -> list[str]:
        # clang 14 accepts -fprofile-update=atomic here, and ignores it.
        return [f"-fprofile-generate={NOWHERE}", "-mllvm", ATOMIC, "-Qunused-arguments"]

    def context_flags(self) -> list[str]:
        """With `use_flags`: count again, after the inlining that the first profile led to."""
        return [f"-fcs-profile-generate={NOWHERE}", "-mllvm", ATOMIC]

    def use_flags(self, profile: Path) -> list[str]:
        return [
            f"-fprofile-use={profile / MERGED}",
            "-Wbackend-plugin",
            "-Wno-error=backend-plugin",
            "-Qunused-arguments",
            "-fno-color-diagnostics",
        ]

    def misses(self, counts: Mapping[str, int], built: Sequence[Compilation]) -> Misses:
        # A static function's name starts with its file's, as the command line spelt it.
        owners = {name: re.match(r"(.*)[:;]", name) for name in counts}
        profiled = {owner[1] for owner in owners.values() if owner}
        sources = {_LINKED_WHOLE, *(source for each in built for source in each.sources)}
        moved = [
            n for n, owner in owners.items() if owner and counts[n] and owner[1] not in sources
        ]
        # Programs that training never ran have functions of the same names, such as main, and a
        # file may be compiled again for them with other macros. Those mismatches are no loss.
        warned = [(each, [w for w in each.warnings if "mismatch)" in w]) for each in built]
        suspect = profiled - {
            source for each, lines in warned if not lines for source in each.sources
        }
        mismatches = [line for each, lines in warned if suspect & {*each.sources} for line in lines]
        return Misses(mismatches, len(moved))
