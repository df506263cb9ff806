"""What a build compiled, linked and edited, with the files as they were at each moment."""

import filecmp
import functools
import hashlib
import os
import re
import shlex
import shutil
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from hotforge.core import cache, locks, process
from hotforge.pgo.artifacts import ar, elf
from hotforge.pgo.monitor.launcher import Monitor
from hotforge.pgo.monitor.view import View
from hotforge.pgo.recording import calls, command_line, journal
from hotforge.pgo.recording.calls import Call
from hotforge.pgo.recording.command_line import Argument, CommandLine, Source
from hotforge.pgo.recording.journal import END, Journal, Process
from hotforge.pgo.steps import Steps

JOURNAL = "journal"

_TEMPORARY = re.compile(r"^tmp/[^/]+|\.mesonpy-\w+|(?<=\.p/)[0-9a-f]{40}(?=_)")
"""Parts of a path that differ between builds. The last is Meson's digest of a long folder name."""
_MAX_ARGUMENT_BYTES = 100_000


@dataclass(frozen=True, eq=False)
class Unit:
    """One source as one call compiled it."""

    call: Call
    source: Source
    flags: Sequence[Argument]
    output: str
    """The real path of its object. It is empty for a temporary one that was not kept."""
    path: str
    """The source's path in the workspace, which is the same in every build."""
    name: str
    """Tells it from every other unit, and is the same in every build."""

    @property
    def level(self) -> str:
        return ["-O0", *(each[0] for each in self.flags if each[0].startswith("-O"))][-1]

    @property
    def lto_switch(self) -> str:
        """The last of -flto and -fno-lto among its own flags."""
        switches = (each[0].partition("=")[0] for each in reversed(self.flags))
        return next((each for each in switches if each in ("-flto", "-fno-lto")), "")

    def with_modules_in(self, folder: Path, words: Sequence[str]) -> list[str]:
        """Fortran writes its modules again, which must not reach the build's folder."""
        if self.source.language != "fortran":
            return [*words]
        return [
            *("-I" + each[2:] if each.startswith("-J") else each for each in words),
            f"-J{folder}",
        ]

    def operand(self) -> list[str]:
        stated = self.source.stated_language
        return ["-x", stated, self.source.path] if stated else [self.source.path]


@dataclass(frozen=True, eq=False)
class Link:
    """A call that made a program or a shared library."""

    call: Call
    line: CommandLine
    output: str
    units: Sequence[Unit]
    """The sources that it also compiled."""


@dataclass(frozen=True, eq=False)
class Edit:
    """A call that made files from the files that it names: strip, objcopy or a partial link."""

    call: Call
    words: Sequence[str]
    paths: dict[int, str]
    """The real path that each such word names, as a whole or after an equals sign."""


@dataclass(frozen=True)
class Origin:
    maker: Unit | Link | Edit
    path: str


class Record:
    """`root` is the folder in which the build ran, with its journal.

    `edit` is a folder with a new plain object for each unit whose source has been edited since.
    """

    def __init__(
        self, root: Path, view: View, store: cache.Cache, edit: Path | None = None
    ) -> None:
        self.root, self.view, self.store, self.edit = root, view, store, edit
        self.steps = Steps(root.with_name(f"{root.name}-replays"))
        self.lock = root.with_name(f"{root.name}.lock")
        self.traces: dict[Link, Any] = {}
        """What `linking.trace` has found so far."""
        self._objects: dict[Unit, bytes] = {}
        self._digests: dict[tuple[str, int], bytes] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return Record, (self.root, self.view, self.store, self.edit)

    @cached_property
    def journal(self) -> Journal:
        with locks.shared(self.lock, ""):
            return journal.read(self.root / JOURNAL)

    def place(self, started: Process, word: str) -> str:
        """The real path of a file that a process names."""
        return self.view.resolved(os.path.join(started.cwd, word))

    def content(self, path: str, moment: int = END) -> bytes | None:
        known = self.journal
        with locks.shared(self.lock, ""):
            version = known.version(path, moment)
            return Path(version).read_bytes() if version and os.path.isfile(version) else None

    @cached_property
    def _parsed(self) -> list[tuple[Call, list[str], CommandLine]]:
        def words_of(call: Call) -> list[str]:
            def read(name: str) -> bytes | None:
                return self.content(self.place(call.process, name), call.process.start)

            return list(command_line.expanded(call.words, read))

        found = []
        for call in calls.among(self.journal.processes):
            line = command_line.parse(words := words_of(call), is_cxx_driver=call.is_cxx_driver)
            named = [line.output or "", *(each.path for each in line.sources)]
            is_test = any(command_line.is_configure_test(f"{call.process.cwd}/{n}") for n in named)
            if not is_test and (
                call.kind != "compiler" or not line.has("-S", *command_line.NO_CODE)
            ):
                found.append((call, words, line))
        return found

    @cached_property
    def units(self) -> list[Unit]:
        found = []
        for call, _, line in self._parsed:
            if call.kind == "compiler":
                objects = self._objects_of(call, line)
                found += [
                    (call, s, line.flags, o) for s, o in zip(line.sources, objects, strict=True)
                ]
        units, variants = [], Counter[str]()
        # A parallel build starts its calls in any order, and the names must not depend on that.
        for call, source, flags, output in sorted(
            found,
            key=lambda each: (self._stable(each[3]) if "/tmp/" not in each[3] else "", each[2]),
        ):
            seen = os.path.normpath(os.path.join(call.process.cwd, source.path))
            variants[path := self._stable(self.view.real(seen))] += 1
            stem = re.sub(r"[^A-Za-z0-9]", "_", os.path.basename(path)[:40])
            name = f"{stem}-{cache.key(path)[:10]}-{variants[path]:010}"
            units.append(Unit(call, source, flags, output, path, name))
        return units

    def _stable(self, path: str) -> str:
        return _TEMPORARY.sub("*", path.removeprefix(f"{self.root}/"))

    def _objects_of(self, call: Call, line: CommandLine) -> list[str]:
        if line.has("-c"):
            names = [line.output or f"{Path(each.path).stem}.o" for each in line.sources]
            return [self.place(call.process, name) for name in names]
        # The linker gets a temporary object for each source, in their order.
        linker = call.linker or call.process
        paths = (self.place(linker, word) for word in linker.argv if word.endswith(".o"))
        made = [
            path
            for path in paths
            if not self.journal.version(path, call.process.start)
            and self.journal.has_changed(path, linker.end)
        ]
        return made if len(made) == len(line.sources) else [""] * len(line.sources)

    @cached_property
    def by_name(self) -> dict[str, Unit]:
        return {each.name: each for each in self.units}

    @cached_property
    def links(self) -> list[Link]:
        units = defaultdict(list)
        for each in self.units:
            units[each.call].append(each)
        return [
            Link(call, line, self.place(call.process, line.output or "a.out"), units[call])
            for call, words, line in self._parsed
            if call.kind != "editor" and not line.has("-c") and not _is_partial(words)
        ]

    @cached_property
    def edits(self) -> list[Edit]:
        def paths(call: Call, words: Sequence[str]) -> dict[int, str]:
            names = (word.partition("=")[2] if word[:1] == "-" else word for word in words)
            return {
                number: path
                for number, name in enumerate(names)
                if name
                and self.journal.version(path := self.place(call.process, name), call.process.end)
            }

        return [
            Edit(call, words, paths(call, words))
            for call, words, line in self._parsed
            if call.kind == "editor" or (_is_partial(words) and not line.sources)
        ]

    def edited_object(self, unit: Unit) -> bytes | None:
        path = self.edit and self.edit / unit.name
        return path.read_bytes() if path and path.exists() else None

    def object_of(self, unit: Unit) -> bytes:
        return self.edited_object(unit) or self.recorded_object(unit)

    def recorded_object(self, unit: Unit) -> bytes:
        """If the build's own was a temporary file, the source is compiled again."""
        if unit not in self._objects:
            kept = unit.output and self.content(unit.output, self._moment(unit))
            again = functools.partial(self.compile_again, unit)
            self._objects[unit] = kept or self.steps.value("object", unit.name, again)
        return self._objects[unit]

    def _moment(self, maker: Unit | Link | Edit) -> int:
        """When its output was whole. A compiler removes its temporary objects before it ends."""
        linker = maker.call.linker if isinstance(maker, Unit) else None
        return (linker or maker.call.process).end

    def compile_again(self, unit: Unit, inputs: Collection[str] = ()) -> bytes:
        return self.compiled_with(unit, command_line.joined(unit.flags), inputs)[0]

    def compiled_with(
        self, unit: Unit, flags: Sequence[str], inputs: Collection[str]
    ) -> tuple[bytes, str]:
        """The object, and the compiler's messages."""
        with self.store.scratch() as scratch:
            argv = [unit.call.program, *unit.with_modules_in(scratch, flags)]
            argv += ["-c", *unit.operand(), "-o", f"{scratch}/o"]
            finished = self.replay(unit.call, argv, inputs).check(
                f"compiling {unit.source.path} again",
                "correct the source, or let the build keep the files that it reads",
            )
            return (scratch / "o").read_bytes(), finished.stderr

    @cached_property
    def _outputs_by_size(self) -> dict[int, list[Origin]]:
        origins = [Origin(each, each.output) for each in self.units + self.links]
        origins += [
            Origin(edit, path)
            for edit in self.edits
            for path in edit.paths.values()
            if self.journal.has_changed(path, edit.call.process.start) or not self.journal.changes
        ]
        found = defaultdict(list)
        for origin in sorted(origins, key=lambda each: self._moment(each.maker)):
            version = self.journal.version(origin.path, self._moment(origin.maker))
            with locks.shared(self.lock, ""):
                if version and os.path.isfile(version):
                    found[os.path.getsize(version)].append(origin)
        return found

    def made_by(self, origin: Origin) -> bytes:
        return self.content(origin.path, self._moment(origin.maker)) or b""

    def origin(self, content: bytes, before: int = END) -> Origin | None:
        """The call that made a file, which may have been copied since.

        CMake and Meson write another run path into a binary as they install it. That is the same
        link's output still.
        """
        for unit, made in [*self._objects.items()]:
            if not unit.output and made == content:
                return Origin(unit, "")
        candidates = [
            each
            for each in self._outputs_by_size.get(len(content), [])
            if self._moment(each.maker) < before
        ]
        digest = hashlib.sha256(content).digest() if candidates else None
        for each in candidates:
            if (key := (each.path, self._moment(each.maker))) not in self._digests:
                self._digests[key] = hashlib.sha256(self.made_by(each)).digest()
        same = (e for e in candidates if self._digests[e.path, self._moment(e.maker)] == digest)
        if found := max(same, key=_strictness, default=None):
            return found
        links = (each for each in candidates if isinstance(each.maker, Link))
        return next((e for e in links if elf.differ_in_run_path(self.made_by(e), content)), None)

    def makers(self, content: bytes, before: int = END) -> list[Unit | Link]:
        """The compilations or links from whose outputs a file was made, by any number of edits."""
        if content.startswith(ar.MAGIC):
            return [each for _, data in ar.members(content) for each in self.makers(data, before)]
        if not (origin := self.origin(content, before)):
            return []
        if not isinstance(edit := origin.maker, Edit):
            return [edit]
        start = edit.call.process.start
        read = filter(None, (self.content(path, start) for path in edit.paths.values()))
        return list(dict.fromkeys(each for data in read for each in self.makers(data, start)))

    def link_of(self, content: bytes) -> Link | None:
        """The link of a binary, also if something that cannot be repeated has edited it since."""
        if links := [each for each in self.makers(content) if isinstance(each, Link)]:
            return links[0]
        image = elf.image_digest(content)
        outputs = ((e, self.made_by(Origin(e, e.output))) for e in reversed(self.links) if image)
        return next((link for link, made in outputs if elf.image_digest(made) == image), None)

    def restore_removed_files(self) -> None:
        """Put back what the build removed, such as its temporary build folder, for the replays."""
        restored = []
        for path, changes in self.journal.changes.items():
            if (last := changes[-1][1]) and not os.path.lexists(path) and _make_folder_of(path):
                os.link(last, path, follow_symlinks=False)
                restored.append(path)
        (self.root / JOURNAL / "restored").write_bytes(os.fsencode("\0".join(restored)))

    def restored_files(self) -> list[str]:
        names = os.fsdecode((self.root / JOURNAL / "restored").read_bytes())
        return list(filter(None, names.split("\0")))

    def outdated(self, call: Call, paths: Iterable[str]) -> dict[str, str | None]:
        """Those of the paths that a call found otherwise, each with the version that it found."""
        start, found = call.process.start, dict[str, str | None]()
        for path in filter(lambda path: path in self.journal.changes, paths):
            version = self.journal.version(path, start)
            is_there = os.path.isfile(path)
            if not (version and is_there and filecmp.cmp(version, path, shallow=False)):
                found |= {path: version} if version or is_there else {}
        return found

    def replay(
        self, call: Call, argv: Sequence[str | Path], inputs: Iterable[str] = ()
    ) -> process.Finished:
        """Run a command in a call's folder and environment, with `inputs` as it found them."""
        started, words = call.process, [os.fspath(each) for each in argv]
        with locks.shared(self.lock, ""):
            versions = self.outdated(call, inputs)
        with ExitStack() as stack:
            scratch = stack.enter_context(self.store.scratch())
            stack.enter_context((locks.exclusive if versions else locks.shared)(self.lock, ""))
            for number, (path, version) in enumerate(versions.items()):
                stack.enter_context(_holding(path, version, self.root / JOURNAL / f"now-{number}"))
            if sum(map(len, words)) > _MAX_ARGUMENT_BYTES:
                (scratch / "words").write_bytes(os.fsencode(shlex.join(words[1:])))
                words = [words[0], f"@{scratch}/words"]
            (folder := Path(self.view.real(started.cwd))).mkdir(parents=True, exist_ok=True)
            # make's job server is gone, and gcc writes dependencies where these variables say.
            dropped = ("MAKEFLAGS", "DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES")
            env = {name: value for name, value in started.env.items() if name not in dropped}
            env["GNUMAKEFLAGS"] = "--output-sync"  # gcc's jobs of LTO would mix their remarks.
            return Monitor(self.store, self.view, traces=False).run(
                words,
                cwd=folder,
                env=env | {"PWD": started.cwd, "TMPDIR": str(scratch), "LC_ALL": "C"},
                log=None,
                keeps_all=True,
            )


def _strictness(origin: Origin) -> int:
    """Two calls may make the same object. The flags of the stricter one suit the uses of both."""
    flags = origin.maker.flags if isinstance(origin.maker, Unit) else ()
    return len({each[0].lower() for each in flags} & {"-fpic", "-fno-lto"})


def _is_partial(words: Sequence[str]) -> bool:
    return not {"-r", "-Ur", "--relocatable", "-Wl,-r", "-Wl,--relocatable"}.isdisjoint(words)


def _make_folder_of(path: str) -> bool:
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
    except (FileExistsError, NotADirectoryError):  # A file has taken the folder's place.
        return False
    return True


@contextmanager
def _holding(path: str, version: str | None, aside: Path) -> Iterator[None]:
    """Let a path hold an earlier version for a while."""
    was_there = os.path.lexists(path)
    if was_there:
        os.rename(path, aside)
    try:
        if version:
            shutil.copy2(version, path, follow_symlinks=False)
        yield
    finally:
        Path(path).unlink(missing_ok=True)
        if was_there:
            os.rename(aside, path)
