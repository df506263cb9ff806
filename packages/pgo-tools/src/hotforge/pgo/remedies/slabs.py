"""Serves a program's small blocks from slabs, within glibc's own heap: `assets/slabs.c`."""

import platform

from hotforge.pgo.recording.linking import Change
from hotforge.pgo.remedies.base import MIN_SHARE, Choice, Exported, Remedy, Site
from hotforge.pgo.remedies.programs import Programs
from hotforge.pgo.settings import RemedySettings
from hotforge.pgo.workloads.time_profile import TimeProfile
from hotforge.probes.internal_api import numbers

_WITH_HUGE_PAGES, _WITHOUT = "slab allocator with huge pages", "slab allocator"
_RULED_OUT_BY = {
    "and a plug-in that is loaded with RTLD_DEEPBIND would pass its blocks to glibc's free": (
        "dlopen", "dlmopen",
    ),
    "which knows only glibc's own blocks": (
        "malloc_trim", "mallopt", "mallinfo", "mallinfo2", "malloc_info", "malloc_stats",
        "mcheck", "mcheck_pedantic", "mtrace", "__libc_free", "__libc_realloc",
    ),
    "and so may forbid the system calls that the slabs need": ("prctl", "seccomp_load"),
}  # fmt: skip


class Slabs(Remedy):
    name = "slabs"
    off_flag = "--allocator system"

    def choose(self, settings: RemedySettings, saved: str | None) -> Choice | None:
        is_forced = settings.allocator == self.name
        if not is_forced and (settings.allocator != "auto" or settings.huge_pages):
            return None
        options = {None: saved or _WITH_HUGE_PAGES, True: _WITH_HUGE_PAGES, False: _WITHOUT}
        return Choice(options[settings.huge_pages], is_forced)

    def is_called_for(self, programs: Programs, profile: TimeProfile) -> bool:
        return profile.memory_share >= MIN_SHARE

    def second_choices(self, option: str, profile: TimeProfile) -> tuple[str, ...]:
        """A fresh huge page can cost more than it saves, if a hypervisor must map it first."""
        may_differ = min(profile.of_kind("allocator"), profile.page_fault_share) >= MIN_SHARE
        return (_WITHOUT,) if option == _WITH_HUGE_PAGES and may_differ else ()

    def obstacle(self, programs: Programs, name: str, option: str) -> str | None:
        if not programs.interfaces[name].loader:
            return "it is linked statically"
        if reason := programs.reason_to_keep_malloc(name):
            return reason
        if numbers(platform.libc_ver()[1]) < (2, 32):
            return "glibc before 2.32 does not tell whether a process has threads"
        calls = ((programs.first_call(name, each), why) for why, each in _RULED_OUT_BY.items())
        return next((f"{call}, {why}" for call, why in calls if call), None)

    def change(self, site: Site, option: str) -> Change:
        how = self.exported(option)
        return Change(added=(site.compiled(how.source, how.flags), *how.link_flags))

    def confirm(self, programs: Programs, name: str, option: str) -> None:
        programs.require_malloc_in(name, name, f"give {self.off_flag}")

    def price(self, option: str) -> str:
        return "the peak of memory can be 15% and 10 MB higher, and freed memory may go back later"

    def exported(self, option: str) -> Exported:
        return Exported(
            source="slabs.c",
            flags=("-fno-builtin", f"-DHUGE_PAGES={option == _WITH_HUGE_PAGES:d}"),
            link_flags=("-Wl,--push-state,--as-needed", "-lpthread", "-ldl", "-Wl,--pop-state"),
        )
