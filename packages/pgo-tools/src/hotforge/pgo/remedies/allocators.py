"""Gives a program another allocator, or tunes glibc's, with or without huge pages."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from hotforge import probes
from hotforge.core import HotforgeError, MissingError, cache, process
from hotforge.pgo.artifacts import elf
from hotforge.pgo.artifacts.symbols import Functions
from hotforge.pgo.builders.links import Edit
from hotforge.pgo.monitor import inputs
from hotforge.pgo.remedies.base import Programs
from hotforge.pgo.toolchains import runtime
from hotforge.probes.internal_api import Allocator as Installed

NAMES = ("glibc", "jemalloc", "mimalloc")
"""Those that leave less to ship come first."""
WRAP_MMAP = "-Wl,--wrap=mmap,--wrap=mmap64"
"""With huge pages, heap.c serves the program's own requests for memory."""

_HOME = "lib/hotforge"
_UNWINDER_CALLS = frozenset({"dl_iterate_phdr", "_dl_find_object"})
"""A statically linked unwinder needs one of these."""
_SANITIZER = re.compile(rb"__(a|hwa|t|m|l|ub)san_(init|handle_|report_)|lib[atl]san\.so")


@dataclass(frozen=True)
class Allocator:
    name: str
    huge_pages: bool
    installed: Installed | None
    """None for glibc's, whether it is tuned or, as "system", left as it is."""

    @property
    def shared_library(self) -> str | None:
        """Its place in the tree, unless it is linked statically."""
        if not self.installed or self.installed.library.endswith(".a"):
            return None
        return f"{_HOME}/{elf.interface(Path(self.installed.library).read_bytes()).soname}"

    def files(self) -> dict[str, bytes]:
        """What is shipped with it."""
        if not self.installed:
            return {}
        found = {f"share/licenses/{self.name}/LICENSE": Path(self.installed.licence).read_bytes()}
        if self.shared_library:
            found[self.shared_library] = Path(self.installed.library).read_bytes()
        return found

    def edit(self, edit: Edit, programs: Programs, program: str, store: cache.Cache) -> None:
        has_libgcc = "libgcc_s.so.1" in programs.interfaces[program].needed
        has_unwinder = has_libgcc or not _UNWINDER_CALLS.isdisjoint(programs.imports(program))
        options = [f"-D{self.name.upper()}", f"-DHUGE_PAGES={self.huge_pages:d}"]
        options += [] if has_unwinder else ["-DNO_UNWINDER"]
        options += [f"-I{self.installed.include}"] if self.installed else []
        edit.added.append(str(runtime.small_object(store, "heap.c", *options)))
        edit.added += [WRAP_MMAP] * self.huge_pages
        if not self.installed:
            return
        library = self.installed.library
        if self.shared_library:
            edit.first += ["-Wl,--push-state,--no-as-needed", library, "-Wl,--pop-state"]
            edit.run_path.append(f"$ORIGIN/{os.path.relpath(_HOME, os.path.dirname(program))}")
            return
        edit.first += ["-Wl,--undefined=malloc", library]
        edit.added += ["-pthread", "-Wl,--push-state,--as-needed", "-lm", "-ldl", "-Wl,--pop-state"]
        if not has_libgcc:
            edit.added.append("-static-libgcc")

    def confirm(self, tree: Path, program: str) -> None:
        """Have the loader bind the program's symbols, and see whose `malloc` the C library gets."""
        if not self.installed:
            return
        variables = {"LD_TRACE_LOADED_OBJECTS": "1", "LD_BIND_NOW": "1", "LD_WARN": "1"}
        env = inputs.environment() | variables | {"LD_DEBUG": "bindings", "LD_PRELOAD": ""}
        said = process.run([tree / program], env=env, timeout=60).stderr
        bound = re.search(r"/libc\.so\.6 \[0\] to (.*) \[0\]: normal symbol `malloc'", said)
        if not bound or not Path(bound[1]).samefile(tree / (self.shared_library or program)):
            raise HotforgeError(
                f"{self.installed.library} does not take the place of malloc in {program}",
                f"install one that does (Debian: apt install lib{self.name}-dev)",
            )

    def price(self) -> str:
        parts = ["freed memory goes back to the system later"]
        if self.name == "system":
            parts = ["memory that the program maps is taken 2 MB at a time"]
        if self.name == "glibc" and self.huge_pages:
            parts = ["the first 2 GB of the heap never go back to the system"]
        if self.installed:
            parts.append(f"{' and '.join(self.files())} must be shipped too")
        if self.name == "mimalloc":
            parts.append("C++'s `new` may abort, and not throw, when memory runs out")
        if self.huge_pages:
            parts.append(
                f"the gain depends on the kernel's huge-page mode, here {huge_page_mode()}"
            )
        return "; ".join(parts)


def find(name: str, huge_pages: bool) -> Allocator:
    if name in ("system", "glibc"):
        return Allocator(name, huge_pages, None)
    if not (installed := getattr(probes.probe("allocators").value, name, None)):
        fix = f"install it with its headers and its licence (Debian: apt install lib{name}-dev)"
        raise MissingError(f"there is no {name}", fix)
    return Allocator(name, huge_pages, installed)


def installed() -> list[str]:
    found = probes.probe("allocators").value
    return [name for name in NAMES if name == "glibc" or getattr(found, name, None)]


def huge_page_mode() -> str:
    return str(getattr(probes.probe("allocators").value, "huge_pages", None) or "never")


def obstacle(programs: Programs, name: str, allocator: str) -> str | None:
    """Why that program must keep its allocator, or None. "system" means huge pages alone."""
    interface, imports = programs.interfaces[name], programs.imports(name)
    content, own = programs.artifact.content(name), programs.own_libraries(name)
    exports = {
        each.partition("@")[0] for n in (name, *own) for each in programs.interfaces[n].exports
    }
    if _SANITIZER.search(content):
        return "it has a sanitizer"
    if (
        "malloc" in exports
        or any("malloc" in library for library in interface.needed)
        or (interface.loader and "malloc" in Functions(content).defined())
    ):
        return "it has a malloc of its own"
    if programs.is_privileged(name):
        return "it is setuid or setgid"
    if allocator != "system" and (
        "dlmopen" in imports or ("dlopen" in imports and programs.may_bind_deeply)
    ):
        return "it may load plug-ins with dlmopen or RTLD_DEEPBIND"
    if "mlockall" in imports:
        return "it may lock all its memory, which would take in what an allocator only reserves"
    if not interface.loader and allocator not in ("system", "glibc"):
        return "it is linked statically"
    if interface.loader and "libc.so.6" not in interface.needed:
        return "it does not use glibc"
    return None
