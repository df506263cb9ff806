"""Puts wrappers between a build and its compiler, and reads what they recorded."""

import json
import marshal
import py_compile
import re
import shlex
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hotforge.core import UsageError
from hotforge.pgo import assets
from hotforge.pgo.toolchains import runtime
from hotforge.pgo.toolchains.base import Compilation, Toolchain, WrapperSite

STRIP_DEFERRED = "strip-deferred"
"""A file that shows that the project would have stripped its binaries."""

LINKS = "links"
SYMBOLS = "symbols"
"""A folder with a copy of all that a build linked, from before anything stripped it."""

MEMOS = "memos"
"""A folder with the results of the compiler's calls. Without it, none is repeated or kept."""

NO_COMPILER_CACHE = {"CCACHE_DISABLE": "1", "SCCACHE_RECACHE": "1"}
"""A compiler cache would see neither the flags that a wrapper adds nor the profile."""

_RECORDS = "compilations"
_SEMANTICS = re.compile(
    r"-Ofast|-f(no-)?((fast|associative|reciprocal|rounding)-math|unsafe-math-optimizations"
    r"|finite-math-only|signed-zeros|cx-limited-range|[wt]rapv|strict-(aliasing|overflow)"
    r"|delete-null-pointer-checks|(un)?signed-char|short-(enums|wchar)|pack-struct|exceptions"
    r"|rtti|openmp(-simd)?|threadsafe-statics)|-ffp-(contract|model)=.*|-fsanitize=.*"
    r"|-m(arch|fpmath)=.*|-m(avx|fma|bmi|sse[34]|ssse3).*|-DNDEBUG"
)
_START = "import sys; sys.path.append(sys.argv.pop(1)); import {0}; {0}.start()"
"""A compiled module starts sooner than a script, which Python would compile each time."""


def install(toolchain: Toolchain, site: WrapperSite, env: Mapping[str, str]) -> dict[str, str]:
    """Write the wrappers for one build, and return that build's environment."""
    folder = site.root / "wrappers"
    folder.mkdir()
    (site.root / "notes").mkdir()
    (site.root / SYMBOLS).mkdir()
    if site.injection.keep_relocations:
        for name in ("strip", "llvm-strip"):
            write_script(folder / name, f": >{shlex.quote(str(site.root / STRIP_DEFERRED))}")
    return toolchain.write_wrappers(site, env) | {
        "PATH": f"{folder}:{env['PATH']}",
        **NO_COMPILER_CACHE,
        # A project's own build files may call for its export, whose profile belongs in no stage.
        "PGO_OFF": "1",
        # A build may run what it has made, whose counts belong in no profile.
        **toolchain.profiles.counting_into(site.root / "discarded"),
        "HOTFORGE_COUNTS": str(site.root / "discarded"),
    }


def compilations(root: Path) -> list[Compilation]:
    """The compiler's calls during the build in that workspace."""
    found = []
    for record in records(root / _RECORDS):
        flags, _ = record.pop("flags", None), record.pop("products", None)
        levels = [""] if flags is None else ["-O0", *(f for f in flags if f.startswith("-O"))]
        semantics = sorted(filter(_SEMANTICS.fullmatch, flags or ()))
        found.append(Compilation(**record, level=levels[-1], semantics=semantics))
    return found


def products(root: Path) -> set[str]:
    """The files that have been compiled or linked with the stage's flags so far."""
    compiled = {path for each in records(root / _RECORDS) for path in each.get("products", ())}
    return compiled | {each["output"] for each in records(root / LINKS)}


def records(path: Path) -> Iterator[dict[str, Any]]:
    """What the wrappers have appended to a file."""
    if path.exists():
        with path.open("rb") as stream:
            while stream.peek(1):
                yield marshal.load(stream)


def split_flags(text: str, where: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as problem:
        raise UsageError(f"cannot read {where}: {problem}", "correct its quotes") from None


def write_script(path: Path, line: str) -> None:
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)


def write_wrapper(path: Path, asset: str, site: WrapperSite, *args: str) -> None:
    """Write a script that hands its arguments to one of the wrappers among the assets."""
    compiled = site.root / "modules"
    for module in (asset, "compiler_memo.py"):
        if not (target := compiled / f"{module}c").exists():
            py_compile.compile(str(assets.FOLDER / module), str(target), doraise=True)
    call = [sys.executable, "-BISc", _START.format(Path(asset).stem), str(compiled)]
    call += [str(_config(site, asset)), *args]
    write_script(path, f'exec {shlex.join(call)} "$@"')


def common_config(toolchain: Toolchain, site: WrapperSite) -> dict[str, Any]:
    """The part of the configuration that every wrapper reads."""
    injection, link_flags = site.injection, []
    if injection.keep_relocations:
        link_flags.append("-Wl,--emit-relocs")
    if site.runtime:
        # -Xlinker: gcc would name a lone source's profile differently beside a second input.
        # nodelete: the runtime's signal handlers must outlive a dlclose.
        link_flags += ["-Xlinker", str(site.runtime), "-pthread", "-Wl,-z,nodelete"]
    if injection.collects_for:
        link_flags += runtime.COLLECTOR_LINK_FLAGS
    elif site.runtime:
        # LLVM copies the build id into the profile, which would then change with every edit.
        link_flags.append("-Wl,--build-id=0x0000000000000000")
    if site.cpu_check:
        link_flags += ["-Xlinker", str(site.cpu_check)]
    return {
        "links": str(site.root / LINKS),
        "records": str(site.root / _RECORDS),
        "flags": injection.flags,
        "profile_flags": toolchain.profile_flags(injection),
        "codegen_flags": injection.codegen_flags,
        "link_flags": link_flags,
        "strip_deferred": injection.keep_relocations and str(site.root / STRIP_DEFERRED),
    }


def save_config(site: WrapperSite, asset: str, config: Mapping[str, Any]) -> None:
    """The wrappers read marshal's format, which needs no import. JSON turns tuples into lists."""
    _config(site, asset).write_bytes(marshal.dumps(json.loads(json.dumps(config))))


def _config(site: WrapperSite, asset: str) -> Path:
    return (site.root / asset).with_suffix(".config")
