"""Gives a program another allocator, or tunes glibc's, with or without huge pages.

None of them is safe as a default, since each takes far more memory than glibc for some programs.
"""

import os
from pathlib import Path

from hotforge import probes
from hotforge.core import MissingError, UsageError
from hotforge.core.errors import suggest
from hotforge.pgo.artifacts import elf
from hotforge.pgo.recording.linking import Change
from hotforge.pgo.remedies.base import Choice, Exported, Remedy, Site
from hotforge.pgo.remedies.programs import Programs
from hotforge.pgo.settings import RemedySettings
from hotforge.probes.internal_api import Allocator

_LIBRARIES = {"glibc": "", "jemalloc": "libjemalloc_pic.a", "mimalloc": "libmimalloc.so"}
_HUGE_PAGES = " with huge pages"
_HOME = "lib/hotforge"
_UNWINDER_CALLS = {"dl_iterate_phdr", "_dl_find_object"}
"""A statically linked unwinder needs one of these."""


class OtherAllocator(Remedy):
    name = "allocator"
    off_flag = "--allocator system"

    def choose(self, settings: RemedySettings, saved: str | None) -> Choice | None:
        name, known = settings.allocator, ("auto", "system", "slabs", *_LIBRARIES)
        if name not in known:
            raise UsageError(f"--allocator cannot be {name!r}", suggest(name, known))
        has_huge_pages = settings.huge_pages
        if saved and name in ("auto", _name(saved)):
            name = _name(saved)
            has_huge_pages = saved != name if has_huge_pages is None else has_huge_pages
        elif has_huge_pages and name in ("auto", "system"):
            name = "glibc"
        if name not in _LIBRARIES:
            return None
        _installed(name)
        return Choice(name + _HUGE_PAGES if has_huge_pages else name, is_forced=True)

    def obstacle(self, programs: Programs, name: str, option: str) -> str | None:
        if (reason := programs.reason_to_keep_malloc(name)) or _name(option) == "glibc":
            return reason
        if not programs.interfaces[name].loader:
            return "it is linked statically"
        if programs.first_call(name, {"dlmopen"}) or (
            programs.first_call(name, {"dlopen"}) and programs.may_bind_deeply
        ):
            return "it may load plug-ins with dlmopen or RTLD_DEEPBIND"
        return None

    def change(self, site: Site, option: str) -> Change:
        how, installed = self.exported(option), _installed(_name(option))
        has_libgcc = "libgcc_s.so.1" in site.programs.interfaces[site.name].needed
        flags = [*how.flags, f"-I{installed.include}"] if installed else [*how.flags]
        if not has_libgcc and not site.programs.first_call(site.name, _UNWINDER_CALLS):
            flags.append("-DNO_UNWINDER")
        added = (site.compiled(how.source, flags), *how.link_flags)
        if not installed:
            return Change(added=added)
        if _shared_library(installed):
            return Change(
                first=("-Wl,--push-state,--no-as-needed", installed.library, "-Wl,--pop-state"),
                added=added,
                run_path=(f"$ORIGIN/{os.path.relpath(_HOME, os.path.dirname(site.name))}",),
            )
        added += ("-pthread", "-Wl,--push-state,--as-needed", "-lm", "-ldl", "-Wl,--pop-state")
        return Change(
            first=("-Wl,--undefined=malloc", installed.library),
            added=added if has_libgcc else (*added, "-static-libgcc"),
        )

    def files(self, option: str) -> dict[str, bytes]:
        if not (installed := _installed(_name(option))):
            return {}
        found = {f"share/licenses/{_name(option)}/LICENSE": Path(installed.licence).read_bytes()}
        if place := _shared_library(installed):
            found[place] = Path(installed.library).read_bytes()
        return found

    def confirm(self, programs: Programs, name: str, option: str) -> None:
        if installed := _installed(_name(option)):
            fix = f"replace {installed.library} (Debian: apt install lib{_name(option)}-dev)"
            programs.require_malloc_in(name, _shared_library(installed) or name, fix)

    def price(self, option: str) -> str:
        parts = ["freed memory goes back to the system later, or never"]
        if files := self.files(option):
            parts.append("each thread takes more memory, and malloc_trim and mallopt do nothing")
            parts.append(f"{' and '.join(files)} must be shipped too")
        if _name(option) == "mimalloc":
            parts.append("C++'s `new` may abort, and not throw, when memory runs out")
        if option.endswith(_HUGE_PAGES):
            parts.append(
                "touching one byte can take 2 MB, and the heap reserves 1 to 2 GB of addresses"
            )
        return "; ".join(parts)

    def exported(self, option: str) -> Exported:
        has_huge_pages = option.endswith(_HUGE_PAGES)
        return Exported(
            source="heap.c",
            flags=(f"-D{_name(option).upper()}", f"-DHUGE_PAGES={has_huge_pages:d}"),
            link_flags=("-Wl,--wrap=mmap,--wrap=mmap64",) if has_huge_pages else (),
            library=_LIBRARIES[_name(option)],
        )


def _name(option: str) -> str:
    return option.removesuffix(_HUGE_PAGES)


def _installed(name: str) -> Allocator | None:
    """Where an allocator's files are. glibc's has none."""
    found: Allocator | None = getattr(probes.probe("allocators").value, name, None)
    if not found and name != "glibc":
        fix = f"install it with its headers and its licence (Debian: apt install lib{name}-dev)"
        raise MissingError(f"there is no {name}", fix)
    return found


def _shared_library(installed: Allocator) -> str | None:
    """The allocator's place in the tree, unless it is linked statically."""
    if installed.library.endswith(".a"):
        return None
    return f"{_HOME}/{elf.interface(Path(installed.library).read_bytes()).soname}"
