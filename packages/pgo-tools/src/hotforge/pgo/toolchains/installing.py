"""Installs a gcc from conda-forge in the cache, for `--manylinux` and `--compiler gcc@VERSION`."""

import os
import platform
import re
import sysconfig
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hotforge.core import HotforgeError, MissingError, UsageError, cache, process, progress
from hotforge.core.errors import DiskFullError, suggest
from hotforge.pgo import assets
from hotforge.pgo.python import interpreter
from hotforge.pgo.python.venvs import Packages
from hotforge.pgo.toolchains import processor
from hotforge.pgo.toolchains.base import Toolchain
from hotforge.pgo.toolchains.gcc import MIN_VERSION, Gcc
from hotforge.probes.internal_api import numbers

LEVELS = ("2_17", "2_28", "2_34", "2_39")
"""The versions of glibc that conda-forge has the headers and libraries of."""
_OF_THE_MANYLINUX_IMAGES = "14.2"
_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
_FOR_MANYLINUX = """
*libgcc:
-lgcc %{static|static-libgcc|static-pie:-lgcc_eh;:--push-state --as-needed -lgcc_s --pop-state}

*link:
+ %{!r:--exclude-libs=libstdc++.a:libgcc.a}

"""
"""gcc's own libraries are newer than the tag allows, so they are linked in and hidden. Only the
unwinder stays the system's, since two of those in a process fail when a thread is cancelled."""
_FOR_THIS_MACHINE = """
*self_spec:
+ --sysroot=/ -B/usr/lib/{0} -idirafter /usr/include/{0}

"""


def level_of(text: str) -> str:
    """Reads `--manylinux`, or the name of a manylinux image."""
    level = re.sub(r"^(.*/)?(manylinux_?)?|_?(x86_64|aarch64)?([:@].*)?$", "", text)
    level = {"2014": "2_17"}.get(level, level.replace(".", "_"))
    if level not in LEVELS:
        raise UsageError(f"--manylinux cannot be {text!r}", suggest(level, ("auto", *LEVELS)))
    return level


def version_in(compiler: str | None) -> str:
    """The version that `--compiler gcc@VERSION` asks for. It is empty for any other compiler."""
    if "@" not in (compiler or "") or "/" in (compiler or ""):
        return ""
    found = re.fullmatch(r"gcc@(\d+(\.\d+){0,2})", compiler or "")
    if not found or numbers(found[1])[0] < MIN_VERSION:
        fix = f"give gcc@ and a version from {MIN_VERSION} on, such as gcc@16"
        raise UsageError(f"hotforge cannot install {compiler}", fix)
    return found[1]


def gcc(version: str, manylinux: str, pins: Sequence[str] = ()) -> Gcc:
    """Without `manylinux`, it compiles for this machine's own C library.

    `pins` names the exact packages, as a bundle does.
    """
    machine, glibc = platform.machine(), manylinux.replace("_", ".")
    if machine not in _PLATFORMS:
        raise MissingError(f"conda-forge has no gcc for {machine}", "use the machine's own")
    if numbers(glibc) > numbers(platform.libc_ver()[1]):
        cause = (
            f"this machine's glibc is older than {glibc}, so such a wheel cannot be trained here"
        )
        raise MissingError(cause, "give a lower --manylinux")
    version = version or _OF_THE_MANYLINUX_IMAGES
    specs = [f"{name}_impl_{_PLATFORMS[machine]} {version}.*" for name in ("gxx", "gfortran")]
    specs.append(f"sysroot_{_PLATFORMS[machine]} {glibc or '2.17'}.*")
    wanted = f"gcc {version}" + (f" for glibc {glibc}" if glibc else "")

    def choose(folder: Path) -> None:
        (folder / "pins").write_text(_rattler(store, wanted, "", specs))

    @progress.stage("installing the toolchain")
    def install(folder: Path) -> None:
        listed = ["{} =={} {}".format(*each.split("=")) for each in exact]
        _rattler(store, "the bundle's gcc" if pins else wanted, str(folder), listed)
        _adapt(folder, is_for_manylinux=bool(manylinux))

    with cache.opened() as store:
        chosen = "" if pins else store.entry("toolchain", cache.key(specs), choose) / "pins"
        exact = tuple(pins or Path(chosen).read_text().split())
        key = cache.key(exact, _FOR_MANYLINUX if manylinux else _FOR_THIS_MACHINE)
        program = store.entry("toolchain", key, install) / f"bin/{machine}-conda-linux-gnu-gcc"
    if not (found := Gcc.find(str(program), Path(), instrumenting=True)):
        raise MissingError(f"{program} does not run", "remove it with `hotforge cache.prune`")
    return replace(found, manylinux=manylinux, pins=exact, pads_jumps=processor.has_jump_erratum())


def _rattler(store: cache.Cache, wanted: str, prefix: str, specs: Sequence[str]) -> str:
    try:
        venv = Packages(interpreter.find(None), ("py-rattler>=0.30",)).venv(store)
        with store.scratch() as scratch:
            script: list[str | Path] = [
                venv / "bin/python",
                "-I",
                assets.FOLDER / "install_packages.py",
            ]
            finished = process.run([*script, scratch, prefix, *specs], log=store.new_log("conda"))
            return finished.check("asking conda-forge").stdout
    except DiskFullError:
        raise
    except HotforgeError as error:
        raise MissingError(
            f"{wanted} is not in hotforge's cache, and cannot be installed: {error.cause}",
            "check that version, and run this once where PyPI and conda-forge can be reached",
        ) from None


def _adapt(prefix: Path, *, is_for_manylinux: bool) -> None:
    """conda's own specs would give every binary a run path into the toolchain."""
    (specs,) = prefix.glob("lib/gcc/*/*/specs")
    built_in = process.run([next(prefix.glob("bin/*-gcc")), "-dumpspecs"], kept_bytes=1 << 20)
    multiarch = sysconfig.get_config_var("MULTIARCH") or f"{platform.machine()}-linux-gnu"
    own = _FOR_MANYLINUX if is_for_manylinux else _FOR_THIS_MACHINE.format(multiarch)
    specs.unlink()
    specs.write_text(built_in.check("asking gcc for its specs").stdout.rstrip("\n") + "\n" + own)
    if is_for_manylinux:
        for path in prefix.rglob("libstdc++.so"):
            path.unlink()
        # Debian's pyconfig.h includes a file from there.
        include = next(prefix.glob("*-conda-linux-gnu/sysroot/usr/include")) / multiarch
        include.mkdir()
        for name in (f"python3.{minor}" for minor in range(10, 30)):
            os.symlink(f"/usr/include/{multiarch}/{name}", include / name)


def libraries_of(installed: Toolchain) -> Path:
    """Where auditwheel finds those that a wheel must carry, such as libgomp."""
    return Path(installed.compiler.cc).parents[1] / "lib"
