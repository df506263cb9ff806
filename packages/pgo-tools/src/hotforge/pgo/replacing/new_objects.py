"""Compiles the hot sources again, merges them, and lets each step down until its object is safe."""

import copy
import functools
import os
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hotforge.core import HotforgeError, cache, process
from hotforge.pgo import parallel
from hotforge.pgo.profiles import bundle, gcno
from hotforge.pgo.recording import command_line, linking, remaking
from hotforge.pgo.recording.linking import Input
from hotforge.pgo.recording.record import Link, Record, Unit
from hotforge.pgo.replacing import (
    boundaries,
    interface,
    line_tables,
    other_compiler,
    partitions,
    preprocessing,
)
from hotforge.pgo.replacing.hot import Hot, is_provided
from hotforge.pgo.replacing.interface import Difference
from hotforge.pgo.replacing.other_compiler import UnfitError
from hotforge.pgo.steps import Steps
from hotforge.pgo.toolchains.base import LINE_TABLES, Listing, Profiling
from hotforge.pgo.toolchains.c_family import CToolchain
from hotforge.pgo.toolchains.recipe import FORMS, Form, Placement, Recipe

_OBJECT, _NOTES, _SAID, _PROBLEM = "object.o", "notes", "said", "problem"
_MIN_SHARE = 0.5
"""Another compiler is worth a training only if it may compile this share of the hot code."""
_FOR_CODE = ("-O", "-f", "-m", "-g", "--param", "-Wa,", "-B", "-target", "--target", "-pg")
_FOR_ONE_SOURCE = ("-fvisibility", "-fno-builtin", "-fno-strict-aliasing", "-fmacro-prefix")
_POSITION = ("-fpic", "-fpie")
_FOR_UNWINDING = "DW.ref."
"""The symbols that code generation defines if it needs them. LTO cannot be asked to keep one."""

Group = tuple[str, ...]


@dataclass
class NewObjects:
    """The objects of one build. Each compilation is a step, so that nothing is compiled twice."""

    record: Record
    hot: Hot
    recipe: Recipe
    profiling: Profiling
    steps: Steps
    placements: dict[str, Placement] = field(init=False)
    merged: dict[Group, Path] = field(init=False, default_factory=dict)
    for_programs: set[Group] = field(init=False, default_factory=set)
    """The groups whose objects suit no shared library."""
    groups_of_links: dict[int, list[Group]] = field(init=False, default_factory=dict)

    compiled: dict[str, Path] = field(init=False, default_factory=dict)
    """The folder of each source's last compilation."""
    keeps_lines: bool = field(init=False, default=False)

    def __post_init__(self) -> None:
        self.placements = {name: each.placement for name, each in self.hot.sources.items()}
        for name in self.placements.keys() & self.recipe.hot.keys():
            if self.recipe.hot[name].form in FORMS:
                self._step_down(name, self.recipe.hot[name].form, self.recipe.hot[name].reason)
        for name in () if self.recipe.has_c_lto else self.placements:
            self._step_down(name, "alone", "")

    @property
    def toolchain(self) -> CToolchain:
        assert isinstance(self.recipe.toolchain, CToolchain)
        return self.recipe.toolchain

    def __contains__(self, unit: Unit) -> bool:
        return self._is_new(unit.name) or bool(self.record.edited_object(unit))

    def _is_new(self, name: str) -> bool:
        return name in self.placements and self.placements[name].form != "plain"

    def with_lines(self) -> "NewObjects":
        """The same objects, with the line tables that hotforge has added."""
        (same := copy.copy(self)).keeps_lines = True
        return same

    def messages(self) -> Iterator[tuple[str, str]]:
        """What the compiler said as it made the code, each with the folder that it ran in."""
        alone = {(name,): path for name, path in self.compiled.items() if self._is_new(name)}
        for group, folder in (*alone.items(), *self.merged.items()):
            cwd = self.record.by_name[group[0]].call.process.cwd
            yield cwd, (folder / _SAID).read_text(errors="replace")

    def _content(self, folder: Path) -> bytes:
        path = folder / _OBJECT
        return (line_tables.restored(path) if self.keeps_lines else path).read_bytes()

    def _adds_lines(self, name: str) -> bool:
        is_reported = bool(self.profiling.profile) and not self.toolchain.cross
        unit = self.record.by_name[name]
        return is_reported and line_tables.can_be_added(unit, self.recipe.all_flags)

    def _step_down(self, name: str, form: Form, reason: str) -> None:
        if FORMS.index(form) > FORMS.index(self.placements[name].form):
            self.placements[name] = self.placements[name]._replace(form=form, reason=reason)

    def compile_all(self, *, only_to_list: bool = False) -> Listing:
        """Returns what the compiler told of the functions. The largest sources start first."""
        names = [name for name in self.placements if self._is_new(name)]
        names.sort(key=lambda name: -self.hot.sources[name].preprocessed.text.stat().st_size)
        parallel.each(self._command, names)
        self._require_enough()
        compile_one = functools.partial(self._compiled, only_to_list=only_to_list)
        found = Listing()
        for name, folder in zip(names, parallel.each(compile_one, names), strict=True):
            if folder:
                notes = {f"{name}.gcda": folder / _NOTES} if (folder / _NOTES).exists() else {}
                found += Listing(notes, os.fsdecode((folder / _SAID).read_bytes()).splitlines())
        self._require_enough()
        return found

    def further_flags(self) -> list[str]:
        """What any of the sources gets beside the project's flags and the recipe's."""
        found = []
        for unit in map(self.record.by_name.__getitem__, filter(self._is_new, self.placements)):
            given = command_line.parse(
                [*(self._command(unit.name) or [])[1:], *self._added_flags(unit.name)]
            )
            known = {*unit.flags, *command_line.parse(self.recipe.all_flags).arguments}
            found += [
                a for a in given.arguments if a not in known and a[0] not in ("-Xclang", "-include")
            ]
        return command_line.joined(dict.fromkeys(found))

    def _require_enough(self) -> None:
        sources = self.hot.sources
        lost = [
            name
            for name, each in self.placements.items()
            if each.form == "plain"
            and sources[name].placement.form != "plain"
            and name not in self.recipe.hot
        ]
        if sum(sources[name].share for name in lost) > 1 - _MIN_SHARE:
            worst = self.placements[max(lost, key=lambda name: sources[name].share)]
            raise HotforgeError(
                f"{self.toolchain.compiler} cannot compile most of the hot code, such as "
                f"{os.path.basename(worst.path)}: {worst.reason}",
                "leave out --cflags, or name another --compiler",
            )

    def _command(self, name: str) -> list[str] | None:
        """The compiler with the source's own flags, unless it is ruled out for that source."""
        source = self.hot.sources[name]

        def find() -> list[str] | str:
            try:
                return other_compiler.command(self.record, source, self.toolchain)
            except UnfitError as why:
                return str(why)

        key = name, source.preprocessed.key, self.toolchain.identity()
        if isinstance(found := self.record.steps.value("command", key, find), str):
            self._step_down(name, "plain", found)
            return None
        return found

    def _added_flags(self, name: str, *, for_archive: bool = False) -> list[str]:
        source, unit, toolchain = self.hot.sources[name], self.record.by_name[name], self.toolchain
        flags = toolchain.with_headers(
            self.recipe.all_flags if self.profiling.profile else self.recipe.flags
        )
        flags = [flag for flag in flags if not flag.startswith(("-flto", "-fno-lto"))]
        if unit.level not in ("-O2", "-O3"):  # The project may have a reason for a lower level.
            flags = [flag for flag in flags if not flag.startswith("-O")]
        if self.profiling.profile and self.placements[name].form == "with less inlining":
            option = toolchain.knobs.get("stack frames", {}).get("smallest")
            flags += option.flags + option.codegen_flags if option else ()
        is_interposable = source.in_shared_library or (for_archive and source.in_static_library)
        if is_interposable and source.preprocessed.compiler.family == "gcc":
            words = (*command_line.joined(unit.flags), *flags)
            is_stated = any("semantic-interposition" in each for each in words)
            flags += () if is_stated else toolchain.for_interposition
        return _without_repeats([*flags, *toolchain.reproducible_flags])

    def _compiled(
        self, name: str, *, for_archive: bool = False, only_to_list: bool = False
    ) -> Path | None:
        """A folder with the object, which holds LTO code if the source is to be merged."""
        source, unit = self.hot.sources[name], self.record.by_name[name]
        if not (command := self._command(name)):
            return None
        is_merged = self.placements[name].form == "merged" and self.profiling.profile
        flags = self._added_flags(name, for_archive=for_archive)
        flags += (
            ["-flto"]
            if is_merged or only_to_list
            else []
            if self.profiling.profile
            else ["-fno-lto"]
        )
        flags += self._keeping_calls(name) if is_merged else []
        profile, adds_lines = self.profiling.profile, self._adds_lines(name)
        flags += self.toolchain.remark_flags * bool(profile and not is_merged)

        def run(folder: Path, *further: str) -> process.Finished:
            argv = [*command, *flags, *further, *self.toolchain.profile_flags(self._for_compiler())]
            argv += self.toolchain.unit_flags(name, unit.call.process.cwd, folder / _NOTES)
            argv = unit.with_modules_in(folder, argv)
            argv += ["-c", *unit.operand(), "-o", str(folder / _OBJECT)]
            return self.record.replay(unit.call, argv, source.preprocessed.changed_later)

        def fill(folder: Path) -> None:
            finished = run(folder, *LINE_TABLES * adds_lines)
            if adds_lines and line_tables.may_have_cost_counts(finished):
                finished = run(folder)
            (folder / _SAID).write_text(finished.stderr, errors="replace")
            try:
                if not finished.ok:
                    raise UnfitError(preprocessing.first_error(finished))
                if other_compiler.is_other(source, self.toolchain):
                    other_compiler.require_nothing_ignored(self.record, source, finished.stderr)
                if adds_lines and not is_merged:
                    line_tables.set_aside(folder / _OBJECT)
            except UnfitError as why:
                if "No space left" in finished.stderr or finished.status < 0:
                    finished.check(f"compiling {unit.source.path}")
                (folder / _PROBLEM).write_text(str(why), errors="replace")

        key = name, source.preprocessed.key, self.toolchain.identity(), flags, command
        state = profile and bundle.folder_key(profile), repr(replace(self.profiling, profile=None))
        folder = self.steps.folder("object", (key, state), fill)
        if (folder / _PROBLEM).exists():
            self._step_down(name, "plain", (folder / _PROBLEM).read_text())
            return None
        self.compiled[name] = folder
        return folder

    def _keeping_calls(self, name: str) -> list[str]:
        """The flags with which a source's calls of functions that wipe memory stay calls."""
        opaque = {each for source in self.hot.sources.values() for each in source.opaque_functions}
        called = sorted(opaque.intersection(self._plain(name).needed))
        if not called or self.hot.sources[name].language == "fortran":
            return []
        text = boundaries.hiding(called)
        folder = self.steps.folder("header", text, lambda new: (new / "calls.h").write_text(text))
        return ["-include", f"{folder}/calls.h"]

    def _for_compiler(self) -> Profiling:
        if not (profile := self.profiling.profile):
            return self.profiling
        fill = functools.partial(gcno.copy_for_compiler, profile)
        return replace(
            self.profiling, profile=self.steps.folder("counts", bundle.folder_key(profile), fill)
        )

    def merge_for(self, links: Sequence[Link]) -> None:
        """Merge the hot sources of each of the links that make what is delivered."""
        while self.profiling.profile:
            before, wanted = dict(self.placements), dict[Group, Link]()
            for link in links:
                self.groups_of_links[link.call.process.start] = groups = self._groups(link)
                wanted |= dict.fromkeys(groups, link)
            self.for_programs = {
                g for g in wanted if not any(self.hot.sources[n].in_shared_library for n in g)
            }
            results = parallel.each(lambda each: self._merge(*each), wanted.items())
            self.merged = {group: path for group, path in zip(wanted, results, strict=True) if path}
            if self.placements == before:
                break

    def _units_among(self, link: Link, inputs: Sequence[Input]) -> dict[int, Unit]:
        units = remaking.units_among(self.record, link, inputs).items()
        return {number: unit for number, unit in units if unit in self}

    def _groups(self, link: Link) -> list[Group]:
        """Sources are merged only if the project gives them the same flags for their code."""
        inputs, groups = linking.trace(self.record, link).inputs, defaultdict(list)
        hides = any("exclude-libs" in word for word in linking.linker_words(self.record, link))
        for number, unit in self._units_among(link, inputs).items():
            if self._is_new(unit.name) and self.placements[unit.name].form == "merged":
                flags = self._code_flags(unit.name)
                if not self.hot.sources[unit.name].in_shared_library:
                    flags = [each for each in flags if each[0].lower() not in _POSITION]
                groups[cache.key(sorted({*flags}), hides and inputs[number].library)].append(
                    unit.name
                )
        return [tuple(names) for names in groups.values()]

    def _code_flags(self, name: str) -> list[command_line.Argument]:
        arguments = command_line.parse((self._command(name) or ())[1:]).arguments
        return [
            a
            for a in arguments
            if a[0].startswith(_FOR_CODE) and not a[0].startswith(_FOR_ONE_SOURCE)
        ]

    def _position(self, name: str) -> str:
        """The flag for position-independent code that holds for a source, in small letters."""
        program, *words = self._command(name) or [""]
        stated = [w for w in map(str.lower, words) if w.replace("no-", "") in _POSITION]
        is_default = not stated and "__PIE__" in preprocessing.macros_of(program)
        return stated[-1] if stated else "-fpie" if is_default else "-fno-pie"

    def _merge(self, group: Group, link: Link | None = None) -> Path | None:
        """One object for these sources. Without a `link`, it is for one source and any use.

        If it is not as the plain ones were, the sources that are to blame step down.
        """
        folders = [self._compiled(name, for_archive=not link) for name in group]
        if not all(folders):
            return None
        first, own = self.record.by_name[group[0]], [self._code_flags(name) for name in group]
        flags = [w for a in own[0] if all(a in each for each in own) for w in a]
        positions = {self._position(name) for name in group}
        if positions <= ({*_POSITION} if link and group in self.for_programs else {"-fpie"}):
            # gcc would take the object for a library's, and inline none of its global functions.
            flags.append("-fPIE")
        adds_lines = all(map(self._adds_lines, group))
        flags += [
            *self._added_flags(group[0]),
            *LINE_TABLES * adds_lines,
            *self.toolchain.remark_flags,
        ]
        plain = [self._plain(name) for name in group]
        defined = sorted({name for each in plain for name in each.defined})
        defined = [name for name in defined if not name.startswith(_FOR_UNWINDING)]

        def fill(folder: Path) -> None:
            # Without -u, LTO would drop the copies of inline code that no source here uses.
            (folder / "kept").write_bytes(
                os.fsencode("\n".join(f"-u {shlex.quote(n)}" for n in defined))
            )
            argv = [(self._command(group[0]) or [""])[0], *flags, "-w", "-flto", "-r", "-nostdlib"]
            argv += [
                *self.toolchain.merge_flags(flags),
                "-Wl,--build-id=none",
                f"-Wl,@{folder}/kept",
            ]
            argv += [*(f"{each}/{_OBJECT}" for each in folders), "-o", str(folder / _OBJECT)]
            argv += self.toolchain.flags_for_jobs(argv)
            if not (finished := self.record.replay(first.call, argv)).ok:
                (folder / _PROBLEM).write_text(
                    preprocessing.first_error(finished), errors="replace"
                )
            else:
                partitions.make_static_again(folder / _OBJECT, plain, self.toolchain.cross)
                (folder / _OBJECT).write_bytes(boundaries.revealed((folder / _OBJECT).read_bytes()))
                (folder / _SAID).write_text(finished.stderr, errors="replace")
                if adds_lines:
                    line_tables.set_aside(folder / _OBJECT)

        folder = self.steps.folder("merged", (folders, flags), fill)
        if (folder / _PROBLEM).exists():
            found = [Difference(f"LTO fails: {(folder / _PROBLEM).read_text()}")]
        else:
            found = self._differences(group, (folder / _OBJECT).read_bytes())
        for each in found:
            blamed = [name for name in group if self._knows(name, each.symbol)]
            for name in blamed or group:
                self._step_down(name, "alone", f"if it were merged, {each.description}")
        return None if found else folder

    def _plain(self, name: str) -> interface.Interface:
        return interface.of(self.record.object_of(self.record.by_name[name]))

    def _knows(self, name: str, symbol: str) -> bool:
        plain = self._plain(name)
        return symbol in plain.defined or symbol in plain.needed or symbol in plain.functions

    def _differences(self, group: Group, content: bytes) -> list[Difference]:
        sources = [self.hot.sources[name] for name in group]
        templates = {
            f"{len(name)}{name}"
            for each in sources
            if each.in_shared_library or each.in_static_library
            for name in each.preprocessed.own_templates
        }
        return list(
            interface.differences(
                [self._plain(name) for name in group],
                interface.of(content),
                lambda symbol: any(is_provided(self.record, each, symbol) for each in sources),
                lambda symbol: any(name in symbol for name in templates),
            )
        )

    def alone(self, unit: Unit, *, for_archive: bool = True) -> bytes | None:
        name = unit.name
        if self._is_new(name) and self.profiling.profile and self.placements[name].form == "merged":
            is_made = (name,) in self.merged and (name,) not in self.for_programs
            if folder := self.merged[name,] if is_made else self._merge((name,)):
                return self._content(folder)
        if self._is_new(name) and (folder := self._compiled(name, for_archive=for_archive)):
            is_comparable = self.profiling.profile and unit.lto_switch != "-flto"
            content = (folder / _OBJECT).read_bytes()
            for each in self._differences((name,), content)[:1] if is_comparable else ():
                self._step_down(name, "plain", each.description)
            if self._is_new(name):
                return self._content(folder)
        return self.record.edited_object(unit)

    def for_link(self, link: Link, inputs: Sequence[Input]) -> Mapping[int, bytes | None]:
        """A link that makes nothing which is delivered takes the merged objects that fit it."""
        places = {unit.name: number for number, unit in self._units_among(link, inputs).items()}
        groups = self.groups_of_links.get(link.call.process.start)
        if groups is None:
            is_library = "-shared" in linking.linker_words(self.record, link)
            groups = [g for g in self.merged if not (is_library and g in self.for_programs)]
        found: dict[int, bytes | None] = {}
        for group in groups:
            if group in self.merged and places.keys() >= {*group}:
                first, *others = sorted(places.pop(name) for name in group)
                found |= {first: self._content(self.merged[group]), **dict.fromkeys(others)}
        units = [self.record.by_name[name] for name in places]
        alone = parallel.each(functools.partial(self.alone, for_archive=False), units)
        return found | {
            n: content for n, content in zip(places.values(), alone, strict=True) if content
        }


def _without_repeats(flags: Sequence[str]) -> list[str]:
    """LLVM refuses an option that is given twice. The last one stays."""
    arguments = command_line.parse(flags).arguments
    last = {
        each[-1].partition("=")[0] if each[0] == "-mllvm" else str(n): each
        for n, each in enumerate(arguments)
    }
    return command_line.joined(last.values())
