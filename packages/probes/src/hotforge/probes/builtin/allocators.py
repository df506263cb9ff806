"""The allocators that `pgo.build` can give a program, and the kernel's mode of huge pages."""

import os

from hotforge.probes.host import Host, search_path
from hotforge.probes.record import Record
from hotforge.probes.result import Result, ok
from hotforge.probes.text import first

_FILES = {
    "mimalloc": ("libmimalloc.a", "libmimalloc.so"),
    "jemalloc": ("libjemalloc_pic.a", "libjemalloc.so"),
}
"""A static library comes first, since it leaves nothing to ship beside the program."""


class Allocator(Record):
    library: str
    include: str
    licence: str


class Allocators(Record):
    mimalloc: Allocator | None
    jemalloc: Allocator | None
    huge_pages: str | None
    """The mode of transparent huge pages: always, madvise or never."""


def allocators(host: Host) -> Result[Allocators]:
    mode = first(r"\[(\w+)\]", host.read("/sys/kernel/mm/transparent_hugepage/enabled") or "")
    found = {name: _find(host, name) for name in _FILES}
    lacking = " ".join(f"lib{name}-dev" for name in found if not found[name])
    fixes = [f"for --allocator, Debian has: {lacking}"] if lacking else []
    if mode == "never":
        fixes.append("for huge pages, write madvise to /sys/kernel/mm/transparent_hugepage/enabled")
    names = ", ".join(["the system's", *(name for name in found if found[name])])
    result = ok(Allocators(**found, huge_pages=mode), f"{names}; huge pages: {mode or 'none'}")
    return result._replace(fixes=tuple(fixes))


def _find(host: Host, name: str) -> Allocator | None:
    """Look in the system's folders, and under each prefix that has its bin folder on PATH."""
    beside_path = [os.path.dirname(each) for each in search_path(host) if each.endswith("/bin")]
    prefixes = dict.fromkeys(["/usr/local", "/usr", *beside_path])
    prefixes = dict.fromkeys(
        each for each in prefixes if host.names(f"{each}/include", f"{name}.*")
    )
    folders = ("lib", "lib64", f"lib/{host._fact('machine')}-linux-gnu")
    for file in _FILES[name]:
        for prefix in prefixes:
            library = next(filter(host.exists, (f"{prefix}/{f}/{file}" for f in folders)), None)
            if library and (licence := _licence(host, prefix, name)):
                return Allocator(library, f"{prefix}/include", licence)
    return None


def _licence(host: Host, prefix: str, name: str) -> str | None:
    """Where Debian, Fedora, Arch and conda keep it. A library without it cannot be shipped."""
    folders = [f"{prefix}/share/doc/lib{name}-dev", f"{prefix}/share/licenses/{name}"]
    folders.append(f"{prefix}/share/doc/{name}")
    for record in host.names(f"{prefix}/conda-meta", rf"(lib)?{name}-\d.*\.json"):
        package = first(r'"source": "(.*?)"', host.read(f"{prefix}/conda-meta/{record}") or "")
        folders.append(f"{package}/info/licenses")
    pattern = "copyright|COPYING|LICENSE"
    return next((f"{f}/{each}" for f in folders for each in host.names(f, pattern)), None)
