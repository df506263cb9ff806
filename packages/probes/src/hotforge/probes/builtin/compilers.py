"""gcc and clang, with what a profile-guided build needs beside them."""

import os
import re

from hotforge.probes.host import Host, check_output, search_path
from hotforge.probes.record import Record
from hotforge.probes.result import Result, Unknown, degraded, missing, ok
from hotforge.probes.text import first, numbers

_MACROS = {
    "clang": ("__clang_major__", "__clang_minor__", "__clang_patchlevel__"),
    "gcc": ("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__"),
}
_PACKAGES = {"gcc": "g++", "clang": "clang llvm libclang-rt-dev"}
_VARIABLES = ("GCC_EXEC_PREFIX", "COMPILER_PATH", "LIBRARY_PATH", "CCC_OVERRIDE_OPTIONS")


class Compiler(Record):
    version: str
    family: str
    path: str
    cxx: str | None
    profile_runtime: str | None
    profdata: str | None
    """For clang, the llvm-profdata of the same major version."""


def gcc(host: Host) -> Result[Compiler]:
    return select(host, "gcc")


def clang(host: Host) -> Result[Compiler]:
    return select(host, "clang")


def select(host: Host, family: str) -> Result[Compiler]:
    """Return the compiler of a family that builds use, and that `doctor` therefore reports.

    For gcc that is the system's own, whose C++ library other programs here are linked to. For
    clang it is the newest one on PATH that has a profile runtime and an llvm-profdata.
    """
    fix = f"install it (Debian: apt install {_PACKAGES[family]})"
    if not (path := find_program(host, family)):
        return missing(f"{family} is not on PATH", fix)
    result = examine(host, path)
    if result.value and result.value.family != family:
        result = missing(f"{path} is really {result.value.family}", fix)
    if family == "clang":
        major = numbers(result.value.version)[0] if result and result.value else 0
        return _newer_clang(host, major) or result
    return result


def _newer_clang(host: Host, major: int) -> Result[Compiler] | None:
    """Return the newest usable clang-N whose N is above `major`."""
    try:
        names = _versioned_names(host, "clang")
    except Unknown:  # An earlier release's recording does not list these folders.
        return None
    for version, name in names:
        if version > major and (path := host.which(name)):
            try:
                if result := examine(host, path):
                    return result
            except Unknown:
                continue
    return None


def find_program(host: Host, name: str) -> str | None:
    """Find the program of that name, or else the one with the highest suffix, such as clang-19."""
    if path := host.which(name):
        return path
    names = _versioned_names(host, name)
    return host.which(names[0][1]) if names else None


def _versioned_names(host: Host, name: str) -> list[tuple[int, str]]:
    """List the programs on PATH such as clang-19, each with its version, newest first."""
    names = {each for folder in search_path(host) for each in host.names(folder, rf"{name}-\d+")}
    return sorted(((int(each[len(name) + 1 :]), each) for each in names), reverse=True)


def _identify(host: Host, path: str) -> tuple[str, str]:
    """Return a compiler's family and version, from its predefined macros."""
    keep = r"^#define __(clang_|GNUC)\w* \d+$"
    text = check_output(
        host, [path, "-dM", "-E", "-x", "c", os.devnull], keep=keep, variables=_VARIABLES
    )
    macros = dict(re.findall(r"^#define (\w+) (\d+)$", text, re.MULTILINE))
    family = next((name for name, parts in _MACROS.items() if parts[0] in macros), None)
    if family is None:
        raise Unknown(f"{path} is neither gcc nor clang", "use gcc or clang")
    return family, ".".join(macros.get(part, "0") for part in _MACROS[family])


def examine(host: Host, path: str) -> Result[Compiler]:
    """Describe the compiler at `path`. It is degraded if it cannot make profile-guided builds."""
    family, version = _identify(host, path)
    major, name = numbers(version)[0], f"{family} {version}"
    runtime = _runtime(host, path, family)
    profdata, others = None, ""
    if family == "clang":
        profdata, others = find_profdata(host, major, os.path.dirname(host.realpath(path)))
    cxx, other_cxx = _find_cxx(host, path, family, version)
    value = Compiler(version, family, path, cxx, runtime, profdata)
    problems = {}
    if family == "clang" and not profdata:
        problems[f"needs llvm-profdata of version {major}{others}"] = (
            f"install it (Debian: apt install llvm-{major}), or set LLVM_PROFDATA to its path"
        )
    if not runtime:
        package = f"libclang-rt-{major}-dev" if family == "clang" else f"libgcc-{major}-dev"
        problems["has no profile runtime"] = f"install the runtime (Debian: apt install {package})"
    if problems:
        return degraded(value, f"{name} {', and '.join(problems)}", *problems.values())
    return ok(value, name + ("" if value.cxx else f", without C++{other_cxx}"))


def _runtime(host: Host, path: str, family: str) -> str | None:
    if family == "gcc":
        folder = first(
            r"^install: (.+)",
            check_output(host, [path, "-print-search-dirs"], variables=_VARIABLES),
        )
        places = [f"{(folder or '').rstrip('/')}/libgcov.a"]
    else:
        lib = (
            check_output(host, [path, "-print-resource-dir"], variables=_VARIABLES).strip() + "/lib"
        )
        machine = host._fact("machine").replace("ppc", "powerpc")
        places = [f"{lib}/linux/libclang_rt.profile-{machine}.a"]
        places += [
            f"{lib}/{each}/libclang_rt.profile.a" for each in host.names(lib, f"{machine}-.*")
        ]
    return next(filter(host.exists, places), None)


def find_profdata(host: Host, major: int, beside: str) -> tuple[str | None, str]:
    """Return the llvm-profdata of that version, and a note on any other that was found."""
    chosen, others = host.env("LLVM_PROFDATA"), ""
    names = (
        [chosen]
        if chosen
        else [f"{beside}/llvm-profdata", f"llvm-profdata-{major}", "llvm-profdata"]
    )
    for path in filter(None, map(host.which, names)):
        version = first(r"LLVM version (\d+)", host.run([path, "merge", "--version"]).text)
        if version == str(major):
            return path, ""
        others += f" ({path} is version {version or 'unknown'})"
    return None, others


def _find_cxx(host: Host, cc: str, family: str, version: str) -> tuple[str | None, str]:
    """Return the C++ compiler of the same version as `cc`, and a note on any other that was found.

    Compilers of different versions cannot share profiles or link-time optimisation.
    """
    folder, name = os.path.split(cc)
    names = {"clang": "clang++", "gcc": "g++", "cc": "c++"}
    cxx = re.sub("|".join(names), lambda match: names[match[0]], name)
    if cxx == name:
        return None, ""
    note = ""
    for candidate in (f"{folder}/{cxx}", cxx, f"{names[family]}-{numbers(version)[0]}"):
        path = None
        try:
            if not (path := host.which(candidate)):
                continue
            found = _identify(host, path)
        except Unknown:  # An earlier release's recording has no answer. A build will tell.
            return path, note
        if found == (family, version):
            return path, ""
        note = note or f" ({path} is {' '.join(found)})"
    return None, note
