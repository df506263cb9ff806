"""Probes that need little more than a program and its version."""

import os

from hotforge.probes.builtin.compilers import find_program
from hotforge.probes.host import Host, check_output
from hotforge.probes.record import Record
from hotforge.probes.result import Result, degraded, missing, ok
from hotforge.probes.text import first, version_in


class Program(Record):
    version: str | None
    path: str


class Bolt(Record):
    version: str | None
    path: str
    merge_fdata: str | None
    runtime: str | None
    """The library that instrumentation links in."""


class Linkers(Record):
    """The version of each linker, or None if it is not installed."""

    bfd: str | None
    gold: str | None
    lld: str | None
    mold: str | None


def _program(host: Host, name: str, fix: str, *depends: str) -> Result[Program]:
    if not (path := host.which(name)):
        return missing(f"{name} is not on PATH", fix)
    text = check_output(host, [path, "--version"], variables=("JULIAUP_*",), depends=depends)
    return ok(Program(version_in(text), path), f"{name} {version_in(text) or 'of unknown version'}")


def ccache(host: Host) -> Result[Program]:
    return _program(host, "ccache", "install it (Debian: apt install ccache)")


def julia(host: Host) -> Result[Program]:
    channels = f"{host.env('HOME')}/.julia/juliaup/juliaup.json"
    return _program(host, "julia", "install Julia, such as with juliaup", channels)


def scorep(host: Host) -> Result[Program]:
    fix = "build Score-P with --enable-shared and put its bin folder on PATH, or load its module"
    return _program(host, "scorep-config", fix)


def bolt(host: Host) -> Result[Bolt]:
    if not (path := find_program(host, "llvm-bolt")):
        return missing("llvm-bolt is not on PATH", "install it (Debian: apt install bolt-19)")
    version = first(r"LLVM version (\d[\d.]*)", check_output(host, [path, "--version"]))
    folder = os.path.dirname(host.realpath(path))
    libraries = (f"{os.path.dirname(folder)}/{lib}/libbolt_rt_instr.a" for lib in ("lib", "lib64"))
    runtime = next(filter(host.exists, libraries), None)
    value = Bolt(version, path, host.which(f"{folder}/merge-fdata"), runtime)
    if not runtime:
        fix = f"install it (Debian: apt install libbolt-{(version or '').partition('.')[0]}-dev)"
        return degraded(value, f"BOLT {version} has no runtime for instrumentation", fix)
    return ok(value, f"BOLT {version}")


def linkers(host: Host) -> Result[Linkers]:
    versions = {}
    for name in Linkers._fields:
        path = host.which(f"ld.{name}") or (host.which("mold") if name == "mold" else None)
        output = host.run([path, "--version"]) if path else None
        versions[name] = version_in(output.text) if output and output.ok else None
    found = ", ".join(f"{name} {version}" for name, version in versions.items() if version)
    if not found:
        return missing("there is no linker on PATH", "install one (Debian: apt install binutils)")
    absent = [name for name in ("lld", "mold") if not versions[name]]
    fixes = (f"for faster links, Debian has: {' '.join(absent)}",) if absent else ()
    return ok(Linkers(**versions), found)._replace(fixes=fixes)
