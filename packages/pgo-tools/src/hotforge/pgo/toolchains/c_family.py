"""What compilers of C, C++ and Fortran with gcc's command line have in common."""

import os
import platform
import re
import shlex
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Self

from hotforge.core import MissingError, process
from hotforge.pgo import assets
from hotforge.pgo.toolchains import runtime, wrappers
from hotforge.pgo.toolchains.base import Compiler, Injection, Option, Toolchain, WrapperSite, flags
from hotforge.probes import Host, Result
from hotforge.probes.internal_api import Unknown, compilers, numbers

INLINES_STRCMP, STRCMP_HEADER = "-DHOTFORGE_INLINE_STRCMP", "inline_strcmp.h"
"""A recipe's flag, and the asset that it stands for. No configure test may see that header."""
STRCMP_KNOB = {"library": Option(), "inline": flags(INLINES_STRCMP)}

_DRIVERS = {"c": ("cc", "gcc", "clang"), "c++": ("c++", "g++", "clang++")}
_FLAG_VARIABLES = {"c": "CFLAGS", "c++": "CXXFLAGS"}
"""setuptools uses these in place of Python's own flags, -O3 included."""
_UNWANTED = re.compile(r"-O.*|--coverage|-fprofile-(arcs|(instr-)?(generate|use)).*")
_GNU_FORTRAN = re.compile(r"|.*\b(gfortran|f95|f77)\b.*")
_MISTAKES = "implicit-function-declaration implicit-int incompatible-pointer-types int-conversion"
_LENIENT = [f"-Wno-error={name}" for name in _MISTAKES.split()]
"""Older compilers only warn of these mistakes in C, which older programs therefore have."""
_TOOLS = ("as", "ld", "ld.bfd", "ld.gold", "ld.lld", "ld.mold", "objcopy", "gcc", "clang")
_LINKER_DEFAULTS = {
    "--as-needed": "-Wl,--as-needed",
    "-z relro": "-Wl,-z,relro",
    "-z now": "-Wl,-z,now",
}


@dataclass(frozen=True)
class CToolchain(Toolchain):
    added_defaults: tuple[str, ...] = field(default=(), kw_only=True)
    summary: str = field(default="", kw_only=True)
    """What `doctor` says of it, which tells why it has no C++ compiler if it has none."""

    language: ClassVar[str] = "C"
    family: ClassVar[str]
    cxx_name: ClassVar[str]
    names_profile_files: ClassVar[bool] = False
    """Whether the wrapper must give each compilation's profile file a stable name."""
    reproducible_flags: ClassVar[tuple[str, ...]] = ()
    for_tracing: ClassVar[tuple[str, ...]] = ()
    """Flags for C and C++ that change no code, and spare the monitor some work."""
    for_weak_pragmas: ClassVar[tuple[str, ...]] = ()
    """More flags for a source that has `#pragma weak`."""
    strict_from: ClassVar[int]
    """The first major version that refuses what `_LENIENT` allows."""
    bare_link_flags: ClassVar[tuple[str, ...]] = ()
    """What instrumented code needs in a link that takes none of the compiler's libraries."""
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
        return replace(cls.from_probe(compiler, probed), summary=probed.reason)

    @property
    def default_flags(self) -> tuple[str, ...]:
        return self.added_defaults

    @property
    def knobs_of_counts(self) -> list[str]:
        """The counters are placed before LTO begins."""
        return [name for name in super().knobs_of_counts if name != "lto"]

    @property
    def runtime_compiler(self) -> list[str]:
        return [self.compiler.cc]

    def with_default_flags(self, default_flags: Sequence[str]) -> Self:
        return replace(self, added_defaults=tuple(default_flags))

    def built_in_defaults(self) -> set[str]:
        """Distributions build these into their own compiler, and seldom into the others."""
        call = [self.compiler.cc, "-###", "-x", "c", os.devnull]
        steps = process.run(call).stderr.replace('"', "")
        # What follows the start-up files is for the compiler's own libraries.
        link = steps.strip().rpartition("\n ")[2].partition("crt1.o")[0]
        found = {flag for option, flag in _LINKER_DEFAULTS.items() if f" {option} " in link}
        macros = process.run([self.compiler.cc, "-dM", "-E", "-x", "c", os.devnull]).stdout
        found |= {"-fstack-protector-strong"} if "__SSP_STRONG__" in macros else set()
        is_lenient = self.compiler.version[0] < self.strict_from
        return found | set(_LENIENT) if is_lenient else found

    @abstractmethod
    def counter_flags(self, injection: Injection) -> list[str]:
        """The flags that place the counters, or that read them."""

    def profile_flags(self, injection: Injection) -> list[str]:
        header = ["-include", str(assets.FOLDER / STRCMP_HEADER)]
        return self.counter_flags(injection) + header * (INLINES_STRCMP in injection.flags)

    def cpu_flags(self, cpu: str) -> tuple[str, ...]:
        # gcc fuses the products of complex numbers whatever -ffp-contract says.
        return (f"-march={cpu}", "-ffp-contract=off", "-mno-fma")

    def build_runtime(self, recipe_flags: Sequence[str], folder: Path) -> None:
        (folder / "main.c").write_text("int main(void) { return 0; }\n")
        instrument = self.profile_flags(Injection(instrument=True))
        architecture = f":{self.cross.debian_name}" if self.cross else ""
        runtime.build(
            self,
            folder,
            check=[*recipe_flags, "-fsyntax-only", "main.c"],
            link=[*recipe_flags, *instrument, "main.c", runtime.OBJECT, "-pthread"],
            fix=self.runtime_fix.format(major=self.compiler.version[0], architecture=architecture),
        )

    def write_wrappers(self, site: WrapperSite, env: Mapping[str, str]) -> dict[str, str]:
        folder = site.root / "wrappers"
        self._save_config(site, env["PATH"])
        replaced = (*_FLAG_VARIABLES.values(), "OPT", "CPP")
        env = {name: value for name, value in env.items() if name not in replaced}
        pythons = site.python.variables if site.python else {}
        for language, own_name, driver, linker in (
            ("c", self.family, "CC", "LDSHARED"),
            ("c++", self.cxx_name, "CXX", "LDCXXSHARED"),
        ):
            words = shlex.split(pythons.get(driver, ""))
            programs = [word for word in words if not word.startswith("-") and "cache" not in word]
            for name in {own_name, *_DRIVERS[language], *map(os.path.basename, programs[:1])}:
                wrappers.write_wrapper(folder / name, "compiler_wrapper.py", site, language)
            wrapper = str(folder / own_name)
            env[driver] = _with_driver(wrapper, env.get(driver) or pythons.get(driver, ""))
            if site.python:
                env[linker] = _with_driver(wrapper, env.get(linker) or pythons[linker] or "-shared")
        own_fortran = _GNU_FORTRAN.fullmatch(env.get("FC", ""))
        if self.compiler.fc and own_fortran:
            for name in {"gfortran", "f95", "f77", os.path.basename(self.compiler.fc)}:
                wrappers.write_wrapper(folder / name, "compiler_wrapper.py", site, "fortran")
            for driver in ("FC", "F77", "F90"):
                env[driver] = _with_driver(str(folder / "gfortran"), env.get(driver, ""))
        for variable in env.keys() & {"CPPFLAGS", "LDFLAGS"}:
            env[variable] = shlex.join(_inherited_flags(variable))
        return env

    def _save_config(self, site: WrapperSite, path: str) -> None:
        config, is_plain = wrappers.common_config(self, site), site.injection.stage == "plain"
        without_workspace = [f"-fdebug-prefix-map={site.root}=.", *self.reproducible_flags]
        config |= {
            "root": str(site.root),
            "bin": str(site.root / "wrappers"),
            "notes": str(site.root / "notes"),
            "compilers": {
                "c": self.compiler.cc,
                "c++": self.compiler.cxx,
                "fortran": self.compiler.fc,
            },
            "no_cxx": f"this build needs a C++ compiler, and this is {self.summary}. "
            f"Fix: install the {self.cxx_name} of {self.compiler}",
            "default_flags": [
                *self.default_flags,
                *["-fPIC"] * site.position_independent,
                *([] if is_plain else self.leading_flags),
            ],
            "symbols": not site.injection.instrument and str(site.root / wrappers.SYMBOLS),
            "strip": self.cross.tool("strip") if self.cross else "strip",
            "is_plain": is_plain,
            "memos": str(site.root / wrappers.MEMOS),
            # A script may read any variable, so its calls are not known to be the same.
            "repeatable": [
                each
                for each in (self.compiler.cc, self.compiler.cxx, self.compiler.fc)
                if each and _is_binary(each)
            ],
            "paths_that_matter": {path: _folders_with_tools(path)},
            "for_weak_pragmas": [] if is_plain else self.for_weak_pragmas,
            "without_lto": site.injection.without_lto,
            "untouched": site.injection.untouched,
            "bare_link_flags": self.bare_link_flags if site.injection.instrument else [],
            "inherited": {
                key: [*self.for_tracing, *_inherited_flags(name)]
                for key, name in _FLAG_VARIABLES.items()
            }
            | {"fortran": []},
            "reproducible_flags": without_workspace,
            "name_profile_files": self.names_profile_files and not is_plain,
            "profile": site.injection.profile and str(site.injection.profile),
            # So that a program finds its own libraries wherever the tree is put.
            "run_path": site.is_movable and "$ORIGIN/../lib:$ORIGIN/../$LIB",
        }
        if site.injection.stage == "optimised" and "-flto=thin" in site.injection.flags:
            # So a second link of a program does not generate all its code again.
            config["link_flags"].append(f"-Wl,--thinlto-cache-dir={site.root}/thinlto")
        wrappers.save_config(site, "compiler_wrapper.py", config)


def _is_binary(program: str) -> bool:
    with open(program, "rb") as stream:
        return stream.read(4) == b"\x7fELF"


def _folders_with_tools(path: str) -> str:
    """The part of a PATH in which a compiler may find the programs that it starts."""
    names = [each for name in _TOOLS for each in (name, f"{platform.machine()}-linux-gnu-{name}")]
    folders = path.split(":")
    return ":".join(each for each in folders if any(os.path.exists(f"{each}/{n}") for n in names))


def notes_on_environment() -> list[str]:
    """Tell what becomes of the caller's CFLAGS and their kin."""
    return [
        f"{variable} is set: all builds keep the project's own optimisation level, "
        f"and take {shlex.join(_inherited_flags(variable)) or 'nothing'} from it"
        for variable in (*_FLAG_VARIABLES.values(), "CPPFLAGS")
        if os.environ.get(variable, "").strip()
    ]


def _inherited_flags(variable: str) -> list[str]:
    """The caller's flags in that variable that every build keeps."""
    words = wrappers.split_flags(os.environ.get(variable, ""), variable)
    return [word for word in words if not _UNWANTED.fullmatch(word)]


def _with_driver(wrapper: str, command: str) -> str:
    """Turn `ccache gcc -pthread` into `WRAPPER -pthread`."""
    words = wrappers.split_flags(command, repr(command))
    start = next((i for i, word in enumerate(words) if word.startswith("-")), len(words))
    return shlex.join([wrapper, *words[start:]])
