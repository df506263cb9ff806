"""Repeats a recorded link, with other objects in the places of the project's own."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from hotforge.core import HotforgeError
from hotforge.pgo.artifacts import ar, elf, objects
from hotforge.pgo.recording import command_line
from hotforge.pgo.recording.command_line import Argument
from hotforge.pgo.recording.record import Link, Record

_FOR_LINKER = "-Xlinker"
_STRIPS = re.compile(r"-s|-S|--?strip-(all|debug)")
_RUN_PATH = re.compile(r"--?rpath(=.*)?|-R")
_FURTHER_OUTPUT = re.compile(r"--?(dependency-file|Map|out-implib)")
_ALLOCATORS = re.compile(r"-l(c|stdc\+\+|c\+\+)")
_LINKABLE = re.compile(r".*\.(o|a|lo|rlib|so[.\d]*)")
_MEMBER = re.compile(r"\((?P<library>.+)\)(?P<name>[^)]+)|(?P<library2>.+)\((?P<name2>[^(]+)\)")


class UnrepeatableError(HotforgeError):
    """The recorded link does not give the build's binary again."""


@dataclass(frozen=True, kw_only=True)
class Change:
    """How a new link differs from the recorded one. Two changes can be added."""

    first: tuple[str, ...] = ()
    """Libraries that go before the command's own, so that their symbols win."""
    added: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    run_path: tuple[str, ...] = ()
    """Folders to search before the binary's own."""
    absorbed: tuple[str, ...] = ()
    """The build's shared libraries whose objects are linked in."""

    def __add__(self, other: "Change") -> "Change":
        return Change(**{name: value + getattr(other, name) for name, value in vars(self).items()})


@dataclass(frozen=True)
class Input:
    """One of the project's objects in a link."""

    name: str
    content: bytes
    library: str = ""
    """The path of the static library that it came from."""
    word: str = ""
    """How the command names it, for as long as it is the plain build's."""


@dataclass(frozen=True)
class Trace:
    """What the linker took in a link."""

    inputs: Sequence[Input]
    """In the order in which it loaded them."""
    libraries: Sequence[str]
    """All other files."""
    unstripped: Path


def arguments(record: Record, link: Link) -> list[Argument]:
    """A link's arguments without its outputs, with an object for each source that it compiled.

    Each word for the linker itself is an argument of its own.
    """
    units, found = iter(link.units), list[Argument]()
    sources = {each.source.path for each in link.units}
    for argument in link.line.arguments:
        if argument[0] in sources:
            found.append((_kept_object(record, next(units).name),))
        elif argument[0].startswith("-o"):
            continue
        elif link.call.kind == "linker":
            found += [(_FOR_LINKER, word) for word in argument]
        elif not argument[0].startswith(("-x", "-M", "-save-temps")):
            found += _split([argument])
    for number, argument in reversed([*enumerate(found)]):
        option, has_value, _ = argument[-1].partition("=")
        if argument[0] == _FOR_LINKER and _FURTHER_OUTPUT.fullmatch(option):
            del found[number : number + (1 if has_value else 2)]
    return found


def _split(listed: Iterable[Argument]) -> Iterator[Argument]:
    for argument in listed:
        if argument[0].startswith("-Wl,"):
            yield from ((_FOR_LINKER, word) for word in argument[0].split(",")[1:])
        else:
            yield argument


def _kept_object(record: Record, name: str) -> str:
    def fill(folder: Path) -> None:
        (folder / file).write_bytes(record.recorded_object(record.by_name[name]))

    file = f"{Path(record.by_name[name].source.path).stem}.o"
    return str(record.steps.folder("linked-object", name, fill) / file)


def linker_words(record: Record, link: Link) -> list[str]:
    return command_line.joined(each[each[0] == _FOR_LINKER :] for each in arguments(record, link))


def strips(record: Record, link: Link) -> bool:
    return any(_is_strip(each) for each in arguments(record, link))


def _is_strip(argument: Argument) -> bool:
    return argument == ("-s",) or (
        argument[0] == _FOR_LINKER and bool(_STRIPS.fullmatch(argument[1]))
    )


def trace(record: Record, link: Link) -> Trace:
    """Link the plain objects again, which must give the same binary, and ask what went into it."""
    if link not in record.traces:
        record.traces[link] = _traced(record, link)
    found: Trace = record.traces[link]
    return found


def _traced(record: Record, link: Link) -> Trace:
    name = os.path.basename(link.output)

    def fill(folder: Path) -> None:
        kept = [each for each in arguments(record, link) if not _is_strip(each)]
        (folder / "out").mkdir()
        said = _run(record, link, [*kept, *[(_FOR_LINKER, "-t")] * 2], folder / "out" / name)
        (folder / "trace").write_bytes(os.fsencode(said))

    folder = record.steps.folder("trace", link.call.process.start, fill)
    binary, original = folder / "out" / name, record.content(link.output, link.call.process.end)
    if not original or elf.image_digest(binary.read_bytes()) != elf.image_digest(original):
        raise UnrepeatableError(
            f"the command that linked {name} gives another binary when it is repeated",
            "let the link depend on nothing but the files that it names",
        )
    lines = os.fsdecode((folder / "trace").read_bytes()).splitlines()
    return _read_trace(record, link, [each.removeprefix("trace: ") for each in lines], binary)


def _read_trace(record: Record, link: Link, lines: Sequence[str], binary: Path) -> Trace:
    started, inputs, libraries = link.call.process, list[Input](), list[str]()
    named = {
        record.place(started, each[-1]): each[-1]
        for each in arguments(record, link)
        if not each[-1].startswith("-") and (len(each) == 1 or each[0] == _FOR_LINKER)
    }
    members: dict[str, dict[str, list[Input]]] = {}
    in_thin_libraries: dict[str, Input] = {}

    def members_of(library: str) -> dict[str, list[Input]]:
        if library not in members:
            members[library] = _own_members(record, link, library)
        return members[library]

    for line in dict.fromkeys(lines):
        path, member = record.place(started, line), _MEMBER.fullmatch(line)
        content = record.content(path, started.start)
        if member and content is None:
            library = record.place(started, member["library"] or member["library2"])
            found = members_of(library).get(os.path.basename(member["name"] or member["name2"]), [])
            inputs += _taken(found, binary) if len(found) > 1 else found
        elif path in in_thin_libraries and path not in named:
            inputs.append(in_thin_libraries[path])
        elif content and content.startswith(ar.THIN_MAGIC):  # GNU ld lists its members as files.
            for each in (each for found in members_of(path).values() for each in found):
                in_thin_libraries[each.word] = each
        elif content and path in named and _is_object(content):
            inputs.append(Input(os.path.basename(path), content, word=named[path]))
        elif content:
            libraries.append(path)
    # Foreign objects at the end, such as crtn.o, must stay behind the system's static libraries.
    while inputs and not inputs[-1].library and not record.makers(inputs[-1].content):
        if (path := record.place(started, inputs[-1].word)).startswith(str(record.root.parent)):
            break
        inputs, libraries = inputs[:-1], [*libraries, path]
    return Trace(inputs, libraries, binary)


def _is_object(content: bytes) -> bool:
    is_elf = content.startswith(elf.MAGIC) and not elf.has_linked_header(content)
    return is_elf or ar.holds_lto_code(content[:8])


def _own_members(record: Record, link: Link, library: str) -> dict[str, list[Input]]:
    """The members of a static library by their names, unless it is one of the system's."""
    start, found = link.call.process.start, defaultdict(list)
    content = record.content(library, start) or ar.MAGIC
    for raw_name, data in ar.members(content):
        name, path = os.fsdecode(raw_name), ""
        if content.startswith(ar.THIN_MAGIC):
            path = record.view.resolved(os.path.join(os.path.dirname(library), name))
            data = record.content(path, start) or b""
        found[os.path.basename(name)].append(Input(os.path.basename(name), data, library, path))
    every = (each.content for named in found.values() for each in named)
    is_own = library.startswith(f"{record.root}/") or any(map(record.origin, every))
    return found if is_own else {}


def _taken(namesakes: Sequence[Input], binary: Path) -> list[Input]:
    """Of a library's members of one name, those that gave the binary any of its symbols."""

    def defined(content: bytes, bindings: Sequence[int]) -> set[str]:
        listed = objects.symbols(content, objects.sections(content))
        return {each.name for each in listed if each.section and each.binding in bindings}

    linked = defined(binary.read_bytes(), [objects.LOCAL, objects.GLOBAL])
    return [
        each
        for each in namesakes
        if ar.holds_lto_code(each.content)
        or not (own := defined(each.content, [objects.GLOBAL]))
        or own & linked
    ]


def again(
    record: Record,
    link: Link,
    inputs: Sequence[Input] | None,
    change: Change,
    installed: elf.Interface | None,
    *,
    keeps_symbols: bool,
) -> bytes:
    """A new binary. Without `inputs`, it has the plain objects.

    It gets the run path of the `installed` one, if that is given, and otherwise the command's own.
    """
    listed = [
        each
        for each in arguments(record, link)
        if each[-1] not in change.dropped and not (keeps_symbols and _is_strip(each))
    ]
    run_path = [*change.run_path, *(installed.run_path if installed else ())]
    if installed:
        listed = [*map(_for_the_link_alone, listed)]
        kind = "disable" if installed.has_old_run_path else "enable"
        listed += [(_FOR_LINKER, f"--{kind}-new-dtags")] * bool(run_path)
    listed += [(_FOR_LINKER, f"-rpath={':'.join(dict.fromkeys(run_path))}")] * bool(run_path)
    place = next((n for n, a in enumerate(listed) if _ALLOCATORS.fullmatch(a[-1])), len(listed))
    listed[place:place] = _split(command_line.parse(change.first).arguments)
    with record.store.scratch() as scratch:
        if inputs is not None:
            listed = _with_inputs(record, link, listed, _written(inputs, scratch))
        listed += _split(command_line.parse(change.added).arguments)
        _run(record, link, listed, output := scratch / os.path.basename(link.output))
        return output.read_bytes()


def _for_the_link_alone(argument: Argument) -> Argument:
    if argument[0] == _FOR_LINKER and (found := _RUN_PATH.fullmatch(argument[1])):
        return _FOR_LINKER, f"-rpath-link{found[1] or ''}"
    return argument


def _written(inputs: Sequence[Input], scratch: Path) -> Iterator[Argument]:
    """Members stay in a library of their old name, which --exclude-libs and scripts go by."""
    for number, (library, run) in enumerate(groupby(inputs, key=lambda each: each.library)):
        (folder := scratch / f"input-{number}").mkdir()
        if library:
            path = folder / os.path.basename(library)
            path.write_bytes(ar.without_index((os.fsencode(e.name), e.content) for e in run))
            yield from [
                (_FOR_LINKER, "--whole-archive"),
                (str(path),),
                (_FOR_LINKER, "--no-whole-archive"),
            ]
            continue
        for count, each in enumerate(run):
            if not each.word:
                (path := folder / str(count) / each.name).parent.mkdir()
                path.write_bytes(each.content)
            yield (each.word or str(path),)


def _with_inputs(
    record: Record, link: Link, listed: Sequence[Argument], inputs: Iterable[Argument]
) -> list[Argument]:
    """All objects go where the first one was, in the order in which the linker had loaded them.

    So no other member of a library is taken or left, and constructors run in the same order.
    """
    plain, started = trace(record, link).inputs, link.call.process
    own = {each.word for each in plain if not each.library}
    libraries = {each.library for each in plain if each.library}
    by_name = {f"-l{Path(each).stem.removeprefix('lib')}" for each in libraries}
    by_name |= {f"-l:{os.path.basename(each)}" for each in libraries}
    found, pending, is_whole = list[Argument](), list(inputs), False
    for argument in listed:
        word = argument[1] if argument[0] == _FOR_LINKER else "".join(argument)
        if word.endswith("whole-archive"):
            is_whole = "no-" not in word
        is_library = word in by_name or (
            word[:1] != "-" and record.place(started, word) in libraries
        )
        if word in own or is_library:
            found += [*pending, *[(_FOR_LINKER, "--whole-archive")] * bool(pending and is_whole)]
            pending = []
        if word not in own and not (is_library and is_whole):
            found.append(argument)
    return found + pending


def _run(record: Record, link: Link, listed: Sequence[Argument], output: Path) -> str:
    """Returns what the linker printed."""
    words = command_line.joined(listed)
    if link.call.kind == "linker":
        words = [word for word in words if word not in (_FOR_LINKER, "-static-libgcc")]
        words = ["-lpthread" if word == "-pthread" else word for word in words]
    else:
        words.append("-w")  # The compiler's options are of no use now, which clang warns of.
    names, start = (
        {os.path.basename(word.rpartition("=")[2]) for word in words},
        link.call.process.start,
    )
    read = [
        path
        for path in record.journal.changes
        if record.journal.has_changed(path, start) and path != link.output
        if os.path.basename(path) in names or (_LINKABLE.fullmatch(path) and path[-2:] != ".o")
        if record.journal.version(path, start)
    ]
    finished = record.replay(link.call, [link.call.program, *words, "-o", output], read)
    return finished.check(
        f"linking {output.name} again", "give --no-lto and --allocator system"
    ).stdout
