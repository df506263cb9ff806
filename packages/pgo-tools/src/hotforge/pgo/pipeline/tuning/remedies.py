"""Which remedies the settings allow, and which of those a time profile calls for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from hotforge.core import UsageError
from hotforge.core.errors import suggest
from hotforge.pgo.pipeline.space import ALLOCATOR, ARENAS, DISPATCH, HUGE_PAGES, OWN_LIBRARIES
from hotforge.pgo.remedies import allocators, own_libraries
from hotforge.pgo.remedies.base import Programs
from hotforge.pgo.settings import AllocatorSettings, BuildSettings
from hotforge.pgo.toolchains import instruction_sets
from hotforge.pgo.workloads.time_profile import TimeProfile

Knobs = dict[str, Sequence[str]]

_CPUS = ("auto", "baseline", instruction_sets.V3, "native")
_MIN_SHARE = 0.04
_MIN_SHARE_WITH_ARENAS = 0.01
"""For a program that maps memory itself, since its own allocator's time counts as its own code."""
_MIN_VECTOR_SHARE = 0.1
_MIN_SECONDS = 0.02
"""A shorter training is mostly the start of a process, and has too few samples."""


@dataclass
class Proposals:
    changes: list[Mapping[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Why a remedy that the profile calls for is not tried."""


def allocator_knobs(settings: AllocatorSettings) -> Knobs:
    choices, name = ("auto", "system", *allocators.NAMES), settings.allocator
    if name not in choices:
        raise UsageError(f"--allocator cannot be {name!r}", suggest(name, choices))
    if name == "auto":
        names = [*([] if settings.huge_pages else ["system"]), *allocators.installed()]
    elif name == "system":
        names = ["glibc" if settings.huge_pages else "system"]
    else:
        names = [allocators.find(name, huge_pages=False).name]
    if settings.huge_pages is None:
        pages = ["off"] if allocators.huge_page_mode() == "never" else ["on", "off"]
    else:
        pages = ["on" if settings.huge_pages else "off"]
    return {ALLOCATOR: names, HUGE_PAGES: pages}


def knobs(settings: BuildSettings, is_for_python: bool) -> Knobs:
    """The options that the settings leave. A knob that a flag forces has one."""
    if settings.cpu not in _CPUS:
        raise UsageError(f"--cpu cannot be {settings.cpu!r}", suggest(settings.cpu, _CPUS))
    if required_cpu(settings):
        instruction_sets.require(settings.cpu)
    found = allocator_knobs(settings)
    if settings.allocator == "auto" and found[HUGE_PAGES][1:]:
        found[ARENAS] = ["off", "on"]
    found[OWN_LIBRARIES] = {None: ["off", "linked in"], True: ["linked in"], False: ["off"]}[
        settings.link_libraries
    ]
    if settings.cpu == "auto" and instruction_sets.has_v3():
        found[DISPATCH] = ["", instruction_sets.V3]
    if not is_for_python:
        return found
    if found[ALLOCATOR][0] != "system" or settings.link_libraries:
        raise UsageError(
            "only a program can have another allocator or its libraries linked in: in a wheel, "
            "two allocators would free each other's memory",
            "leave out --allocator, --huge-pages and --link-libraries",
        )
    return {ALLOCATOR: ["system"]}


def required_cpu(settings: BuildSettings) -> str:
    return "" if settings.cpu in ("auto", "baseline") else settings.cpu


def propose(
    allowed: Mapping[str, Sequence[str]],
    programs: Programs,
    plain: TimeProfile,
    optimised: Callable[[], TimeProfile],
    *,
    is_thorough: bool,
) -> Proposals:
    """One change for each remedy that may help. A thorough search tries all that are safe."""
    found, names = Proposals(), programs.among(plain.binaries)
    if plain.seconds < _MIN_SECONDS:
        return found

    def add(knob: str, what: str, obstacle: Callable[[str, str], str | None]) -> None:
        for option in allowed.get(knob, ())[1:]:
            reasons = {name: obstacle(name, option) for name in names}
            if not all(reasons.values()):
                found.changes.append({knob: option})
            notes = (f"{name} {what}: {why}" for name, why in reasons.items() if why)
            found.notes += [note for note in notes if note not in found.notes]

    has_arenas = any({"mmap", "mmap64"} & set(programs.interfaces[n].imports) for n in names)
    if is_thorough or plain.memory_share >= (_MIN_SHARE_WITH_ARENAS if has_arenas else _MIN_SHARE):
        add(ALLOCATOR, "keeps its allocator", lambda n, to: allocators.obstacle(programs, n, to))
        if has_arenas and not found.changes:  # Every allocator would bring these with it.
            add(
                ARENAS,
                "gets no huge pages",
                lambda n, _: allocators.obstacle(programs, n, "system"),
            )
    names = [name for name in names if programs.own_libraries(name)]
    libraries = {each for name in names for each in programs.own_libraries(name)}
    if plain.in_own_files(libraries) >= _MIN_SHARE:
        add(
            OWN_LIBRARIES,
            "keeps loading its libraries",
            lambda n, _: own_libraries.obstacle(programs, n),
        )
    # Only the optimised build shows which loops the compiler can vectorise.
    may_dispatch = DISPATCH in allowed and plain.in_own_files(plain.binaries) >= _MIN_VECTOR_SHARE
    if may_dispatch and (is_thorough or optimised().vector_share >= _MIN_VECTOR_SHARE):
        found.changes.append({DISPATCH: allowed[DISPATCH][1]})
    return found
