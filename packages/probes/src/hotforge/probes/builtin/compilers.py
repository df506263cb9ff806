"""gcc and clang, with what a profile-guided build needs beside them."""

import os
import re

from hotforge.probes.host import Host, said, search_path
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
    return _of_family(host, "gcc")


def clang(host: Host) -> Result[Compiler]:
    return _of_family(host, "clang")


def newest(host: Host, name: str) -> str | None:
    """The program of that name, else the one with the highest suffix, such as clang-19."""
    if path := host.which(name):
        return path
    names = [each for folder in search_path(host) for each in host.names(folder, rf"{name}-\d+")]
    return host.which(max(names, key=lambda each: int(each[len(name) + 1 :]))) if names else None


def _of_family(host: Host, family: str) -> Result[Compiler]:
    fix = f"install it (Debian: apt install {_PACKAGES[family]})"
    if not (path := newest(host, family)):
        return missing(f"{family} is not on PATH", fix)
    result = examine(host, path)
    if result.value and result.value.family != family:
        return missing(f"{path} is really {result.value.family}", fix)
    return result


def examine(host: Host, path: str) -> Result[Compiler]:
    keep = r"^#define __(clang_|GNUC)\w* \d+$"
    text = said(host, [path, "-dM", "-E", "-x", "c", os.devnull], keep=keep, variables=_VARIABLES)
    macros = dict(re.findall(r"^#define (\w+) (\d+)$", text, re.MULTILINE))
    family = next((name for name, parts in _MACROS.items() if parts[0] in macros), None)
    if family is None:
        raise Unknown(f"{path} is neither gcc nor clang", "use gcc or clang")
    version = ".".join(macros.get(part, "0") for part in _MACROS[family])
    major, name = numbers(version)[0], f"{family} {version}"
    runtime = _runtime(host, path, family)
    profdata, others = None, ""
    if family == "clang":
        profdata, others = find_profdata(host, major, os.path.dirname(host.realpath(path)))
    value = Compiler(version, family, path, _cxx_beside(host, path), runtime, profdata)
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
    return ok(value, name + ("" if value.cxx else ", without C++"))


def _runtime(host: Host, path: str, family: str) -> str | None:
    if family == "gcc":
        folder = first(
            r"^install: (.+)", said(host, [path, "-print-search-dirs"], variables=_VARIABLES)
        )
        places = [f"{(folder or '').rstrip('/')}/libgcov.a"]
    else:
        lib = said(host, [path, "-print-resource-dir"], variables=_VARIABLES).strip() + "/lib"
        machine = host._fact("machine").replace("ppc", "powerpc")
        places = [f"{lib}/linux/libclang_rt.profile-{machine}.a"]
        places += [
            f"{lib}/{each}/libclang_rt.profile.a" for each in host.names(lib, f"{machine}-.*")
        ]
    return next(filter(host.exists, places), None)


def find_profdata(host: Host, major: int, beside: str) -> tuple[str | None, str]:
    """The llvm-profdata of that version, or what was found in its place."""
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


def _cxx_beside(host: Host, cc: str) -> str | None:
    folder, name = os.path.split(cc)
    names = {"clang": "clang++", "gcc": "g++", "cc": "c++"}
    cxx = re.sub("|".join(names), lambda match: names[match[0]], name)
    return (host.which(f"{folder}/{cxx}") or host.which(cxx)) if cxx != name else None
