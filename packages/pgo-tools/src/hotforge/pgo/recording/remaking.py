"""Makes a build's files again from new objects, by the calls that made them."""

import os
import re
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from hotforge.core import process
from hotforge.pgo import parallel
from hotforge.pgo.artifacts import ar, elf
from hotforge.pgo.recording import calls, linking
from hotforge.pgo.recording.journal import END, Process
from hotforge.pgo.recording.linking import Change, Input, UnrepeatableError
from hotforge.pgo.recording.record import Edit, Link, Record, Unit

_KEEPS_NOTHING = re.compile(
    r"cp|g?install|ln|mv|rm|ch(mod|own|grp)|touch|test|\[|ls|(base|dir)name|readlink|realpath|stat"
    r"|mkdir|echo|printf|expr|true|cmp|diff|e?grep|find|du|file|ldd|ldconfig|(ba|da)?sh|c?make|gmake"
    r"|ninja|rustc|([\w.]+-)*(nm|objdump|readelf|size|ar|ranlib|as)(-[\d.]+)?"
    r"|help2man|s?ccache|env|timeout|time|ctest|valgrind"
)
"""Programs that copy a binary, look at it or start it. Any other may derive a file from it."""
_INTERPRETER = re.compile(r"perl[\d.]*")


class NewObjects(Protocol):
    def __contains__(self, unit: Unit) -> bool: ...

    def alone(self, unit: Unit) -> bytes | None:
        """The object that takes the place of the plain one, if there is any."""

    def for_link(self, link: Link, inputs: Sequence[Input]) -> Mapping[int, bytes | None]:
        """New objects, by their places among the inputs. None is for one that went into another."""


@dataclass(frozen=True)
class Replaced:
    """New objects that each take the place of one unit's."""

    record: Record
    objects: Mapping[Unit, bytes]

    def __contains__(self, unit: Unit) -> bool:
        return unit in self.objects

    def alone(self, unit: Unit) -> bytes | None:
        return self.objects.get(unit)

    def for_link(self, link: Link, inputs: Sequence[Input]) -> Mapping[int, bytes | None]:
        units = units_among(self.record, link, inputs).items()
        return {number: self.objects[unit] for number, unit in units if unit in self}


def units_among(record: Record, link: Link, inputs: Sequence[Input]) -> dict[int, Unit]:
    """Those whose objects are inputs, by their places."""
    origins = (record.origin(each.content, link.call.process.end) for each in inputs)
    makers = enumerate(origin and origin.maker for origin in origins)
    return {number: each for number, each in makers if isinstance(each, Unit)}


@dataclass
class Remaker:
    record: Record
    objects: NewObjects | None = None
    changes: Mapping[Link, Change] = field(default_factory=dict)
    libraries: Mapping[str, Link] = field(default_factory=dict)
    """The links of the shared libraries that a change absorbs."""
    keeps_symbols: bool = False
    """Whether to leave out all stripping, for a tool that rewrites the binaries."""
    ranlib: str = "ranlib"

    def __post_init__(self) -> None:
        self._linked: dict[tuple[Link, str, bool], bytes | None] = {}
        self._locks = defaultdict[Link, threading.Lock](threading.Lock)

    def remade(self, content: bytes, before: int = END) -> bytes:
        """A file as the build would have made it from the new objects."""
        if content.startswith(ar.MAGIC):
            return self._library(content, before)
        if not (origin := self.record.origin(content, before)):
            return content
        if isinstance(maker := origin.maker, Unit):
            return (self.objects and self.objects.alone(maker)) or content
        if isinstance(maker, Edit):
            return self._edited(maker, origin.path) or content
        is_as_linked = content == self.record.made_by(origin)
        has_run_path = not is_as_linked or self.changes.get(maker, Change()).run_path
        return self.linked(maker, elf.interface(content) if has_run_path else None) or content

    def linked(
        self, link: Link, installed: elf.Interface | None = None, *, with_symbols: bool = False
    ) -> bytes | None:
        """A link's new output, or None if nothing in it is new."""
        keeps_symbols = (with_symbols or self.keeps_symbols) and linking.strips(self.record, link)
        key = link, str(installed and installed.run_path), keeps_symbols
        with self._locks[link]:
            if key not in self._linked:
                change, inputs = self.changes.get(link, Change()), self._inputs(link)
                for library in (self.libraries[name] for name in change.absorbed):
                    inputs = [
                        *(inputs or linking.trace(self.record, link).inputs),
                        *(replace(each, word="") for each in self._all_inputs(library)),
                    ]
                self._linked[key] = None
                if inputs or change != Change():
                    self._linked[key] = linking.again(
                        self.record, link, inputs, change, installed, keeps_symbols=keeps_symbols
                    )
        return self._linked[key]

    def unstripped(self, link: Link) -> bytes | None:
        made = (content for key, content in self._linked.items() if key[0] is link and content)
        kept = next((each for each in made if ".symtab" in elf.section_names(each)), None)
        return kept or self.linked(link, with_symbols=True)

    def _all_inputs(self, link: Link) -> Sequence[Input]:
        return self._inputs(link) or linking.trace(self.record, link).inputs

    def _inputs(self, link: Link) -> list[Input] | None:
        if not self.objects or not _may_read_objects_of(self.record, link, self.objects):
            return None
        plain, start = linking.trace(self.record, link).inputs, link.call.process.end
        new, found = self.objects.for_link(link, plain), []
        for number, each in enumerate(plain):
            origin = self.record.origin(each.content, start)
            is_edited = origin and isinstance(origin.maker, Edit)
            content = (
                self.remade(each.content, start) if is_edited else new.get(number, each.content)
            )
            if content:
                found.append(
                    each if content == each.content else replace(each, content=content, word="")
                )
        return None if found == plain else found

    def _library(self, content: bytes, before: int) -> bytes:
        members = list(ar.members(content))
        new = parallel.each(lambda each: (each[0], self.remade(each[1], before)), members)
        if new == members:
            return content
        with self.record.store.scratch() as scratch:
            (path := scratch / "library.a").write_bytes(ar.without_index(new))
            process.run([self.ranlib, "-D", path]).check("indexing a library", "install binutils")
            return path.read_bytes()

    def _edited(self, edit: Edit, output: str) -> bytes | None:
        """Repeat the call on copies of its files."""
        started, words = edit.call.process, list(edit.words)
        plain = {path: self.record.content(path, started.start) for path in edit.paths.values()}
        new = {path: data and self.remade(data, started.start) for path, data in plain.items()}
        if new == plain:
            return None
        if self.keeps_symbols and "strip" in started.name:
            return next(new[path] for path in new if new[path] != plain[path])
        with self.record.store.scratch() as scratch:
            copies = {path: scratch / str(n) / os.path.basename(path) for n, path in enumerate(new)}
            for path, copy in copies.items():
                copy.parent.mkdir()
                if content := new[path]:
                    copy.write_bytes(content)
            for number, path in edit.paths.items():
                option = words[number].partition("=")[0] + "=" if words[number][0] == "-" else ""
                words[number] = f"{option}{copies[path]}"
            self.record.replay(edit.call, [edit.call.program, *words]).check(
                f"repeating the build's call of {started.name}", "give --no-lto"
            )
            return copies[output].read_bytes()


def _may_read_objects_of(record: Record, link: Link, units: NewObjects) -> bool:
    """A quick look at a link's words, which spares most links the linker's own answer."""
    started = link.call.process
    libraries = {f"-l{Path(path).stem[3:]}" for path in record.journal.changes if path[-2:] == ".a"}
    for word in linking.linker_words(record, link):
        if word in libraries or word.startswith("-l:") or (word[:2] == "-l" and not libraries):
            return True
        content = word[:1] != "-" and record.content(record.place(started, word), started.start)
        if content and not elf.has_linked_header(content):
            makers = record.makers(content, started.end)
            if content.startswith(ar.THIN_MAGIC) or any(
                isinstance(each, Unit) and each in units for each in makers
            ):
                return True
    return False


def unstripped(record: Record, content: bytes) -> bytes | None:
    """A plain binary with its symbols."""
    if not (link := record.link_of(content)):
        return None
    made = record.content(link.output, link.call.process.end)
    if made and ".symtab" in elf.section_names(made):
        return made
    try:
        return linking.trace(record, link).unstripped.read_bytes()
    except UnrepeatableError:
        return None


def reason_to_build_again(record: Record, binaries: Mapping[str, bytes]) -> str | None:
    """Why repeating the recorded calls would not do all that the build did with these binaries."""
    for name, content in binaries.items():
        if not any(isinstance(each, Link) for each in record.makers(content)):
            return f"the build edits {name} after its link"
    links = {record.link_of(content): name for name, content in binaries.items()}
    first = min((each.call.process.end for each in links if each), default=END)
    for started, path in files_given_to_tools(record, since=first):
        read = record.content(path, started.start)
        if read and elf.has_linked_header(read) and (link := record.link_of(read)) in links:
            return f"the build has {started.name} read {links[link]} after its link"
    return None


def files_given_to_tools(record: Record, since: int = 0) -> Iterator[tuple[Process, str]]:
    """Each program that may derive something from a file that it names, with the real path."""
    tools = (_KEEPS_NOTHING, calls.COMPILER, calls.LINKER, calls.EDITOR, calls.OF_A_COMPILER)
    for started in record.journal.processes:
        scripts = (word for word in started.argv[1:] if not word.startswith("-"))
        script = next(scripts, "") if _INTERPRETER.fullmatch(started.name) else started.name
        # libtool reads the start of a program to see whether that is one of its own scripts.
        above = (word for each in started.ancestors() for word in each.argv[:2])
        is_libtools = started.name in ("dd", "sed") and "libtool" in map(os.path.basename, above)
        is_known = (
            is_libtools
            or "--internal" in started.argv
            or any(each.fullmatch(os.path.basename(script)) for each in tools)
        )
        for word in () if is_known or started.start < since else [*started.argv[1:], started.stdin]:
            path = record.place(started, word.rpartition("=")[2]) if len(word) < 4096 else ""
            if path.startswith(f"{record.root}/"):
                yield started, path
