"""What compilers of C, C++ and Fortran with gcc's command line have in common."""

import os
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from hotforge.core import MissingError, process
from hotforge.pgo import assets
from hotforge.pgo.toolchains import runtime
from hotforge.pgo.toolchains.base import Compiler, Option, Profiling, Toolchain, flags
from hotforge.probes import Host, Result
from hotforge.probes.internal_api import Unknown, compilers, numbers

INLINES_STRCMP, STRCMP_HEADER = "-DHOTFORGE_INLINE_STRCMP", "inline_strcmp.h"
"""A recipe's flag, and the asset that it stands for. No configure test may see that header."""
STRCMP_KNOB = {"library": Option(), "inline": flags(INLINES_STRCMP)}

_MISTAKES = "implicit-function-declaration implicit-int incompatible-pointer-types int-conversion"
LENIENT = tuple(f"-Wno-error={name}" for name in _MISTAKES.split())
"""Older compilers only warn of these mistakes in C, which older programs therefore have."""


@dataclass(frozen=True)
class CToolchain(Toolchain):
    language: ClassVar[str] = "C"
    family: ClassVar[str]
    reproducible_flags: ClassVar[tuple[str, ...]] = ()
    remark_flags: ClassVar[tuple[str, ...]]
    """What makes it say which loops it vectorises, and why it leaves a loop or a call alone."""
    for_weak_pragmas: ClassVar[tuple[str, ...]] = ()
    """More flags for a source that has `#pragma weak`, and that another compiler had compiled."""
    for_interposition: ClassVar[tuple[str, ...]] = ()
    """What keeps the functions of a shared library replaceable, as they are with gcc."""
    for_traps: ClassVar[tuple[str, ...]] = ()
    """What keeps a guarded floating-point operation from trapping, as with gcc."""
    runtime_fix: ClassVar[str]
    """What to install if instrumented code does not link. {major} is the compiler's version."""

    @classmethod
    @abstractmethod
    def from_probe(cls, compiler: Compiler, probed: Result[compilers.Compiler]) -> Self:
        """Raises `MissingError` if the compiler is too old or lacks a tool."""

    @classmethod
    def find(cls, name: str, project: Path, *, instrumenting: bool) -> Self | None:
        host = Host()
        try:
            if name == cls.family and (probed := compilers.select(host, name)).value:
                path = probed.value.path
            elif found := host.which(name):
                path, probed = found, compilers.examine(host, found)
            else:
                return None
        except Unknown as why:
            raise MissingError(*why.args) from None
        if not probed.value or probed.value.family != cls.family:
            return None
        if instrumenting and not probed.value.profile_runtime:
            raise MissingError(probed.reason, "; ".join(probed.fixes))
        compiler = Compiler(cls.family, numbers(probed.value.version), path, probed.value.cxx)
        return cls.from_probe(compiler, probed)

    @property
    def knobs_of_counts(self) -> list[str]:
        """The counters are placed before LTO begins."""
        return [name for name in super().knobs_of_counts if name != "lto"]

    @property
    def runtime_compiler(self) -> list[str]:
        return [self.compiler.cc]

    @abstractmethod
    def runtime_library(self) -> str:
        """The compiler's own library for instrumented code, which any linker can be given."""

    @abstractmethod
    def unit_flags(self, name: str, cwd: str, notes: Path) -> list[str]:
        """What ties a source to its counts. gcc lists the source's functions in `notes`."""

    def lto_link_flags(self, recipe_flags: Sequence[str]) -> list[str]:
        """What a link of this compiler's LTO code needs, beside the recipe's flags."""
        return []

    @abstractmethod
    def merge_flags(self, recipe_flags: Sequence[str]) -> list[str]:
        """What makes one ordinary object of several that hold LTO code."""

    def flags_for_jobs(self, merge: Sequence[str]) -> list[str]:
        """What lets a merge with this command use all processors, and give the same code."""
        return []

    @staticmethod
    def with_headers(recipe_flags: Sequence[str]) -> list[str]:
        header = ["-include", str(assets.FOLDER / STRCMP_HEADER)]
        return [*recipe_flags, *header * (INLINES_STRCMP in recipe_flags)]

    def cpu_flags(self, cpu: str) -> tuple[str, ...]:
        # gcc fuses the products of complex numbers whatever -ffp-contract says.
        return (f"-march={cpu}", "-ffp-contract=off", "-mno-fma")

    def build_runtime(self, recipe_flags: Sequence[str], folder: Path) -> None:
        (folder / "main.c").write_text("int main(void) { return 0; }\n")
        instrument = self.profile_flags(Profiling())
        architecture = f":{self.cross.debian_name}" if self.cross else ""
        runtime.build(
            self,
            folder,
            check=[*recipe_flags, "-fsyntax-only", "main.c"],
            link=[*recipe_flags, *instrument, "main.c", runtime.OBJECT, "-pthread"],
            fix=self.runtime_fix.format(major=self.compiler.version[0], architecture=architecture),
        )


def linker_defaults(compiler: str) -> list[str]:
    """Distributions build these flags into their own compiler, and seldom into the others."""
    steps = process.run([compiler, "-###", "-x", "c", os.devnull]).stderr.replace('"', "")
    # What follows the start-up files is for the compiler's own libraries.
    link = steps.strip().rpartition("\n ")[2].partition("crt1.o")[0]
    options = ("--as-needed", "-z relro", "-z now")
    return [f"-Wl,{each.replace(' ', ',')}" for each in options if f" {each} " in link]
