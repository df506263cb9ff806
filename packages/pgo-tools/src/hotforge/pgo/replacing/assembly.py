"""Puts an artifact together from a recorded build, new objects, and changes to its links."""

import logging
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from hotforge.core import HotforgeError
from hotforge.pgo import parallel
from hotforge.pgo.artifacts import elf
from hotforge.pgo.artifacts.base import Artifact, SymbolFolder
from hotforge.pgo.artifacts.build_folder import BuildFolder
from hotforge.pgo.recording import linking, remaking
from hotforge.pgo.recording.linking import Change
from hotforge.pgo.recording.record import Link, Origin, Record
from hotforge.pgo.recording.remaking import Remaker
from hotforge.pgo.replacing.new_objects import NewObjects

_REPEATABLE = "make the build give the same files every time"

_log = logging.getLogger(__name__)

Rebuild = Callable[[Mapping[str, tuple[bytes, bytes]], Path], Artifact]
"""Runs the project's build into a folder. At each path, the second content replaces the first."""


@dataclass(frozen=True, kw_only=True)
class Recorded:
    """One run of a project's own build."""

    record: Record
    installed: Artifact
    """As that build made it."""
    folder: BuildFolder | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    suite: Sequence[str] = ()
    """The command that runs the project's own tests. It is empty if there are none."""
    before_tests: Sequence[str] = ()
    notes: Sequence[str] = ()
    rebuild: Rebuild | None = None
    is_movable: bool = False
    """Whether its binaries are to find its libraries wherever the tree is put."""

    subdirectory: str = ""
    """The project's folder in the copy of the source."""
    first_reads: Mapping[str, int] = field(default_factory=dict)
    """When the build first read each file of a user's folder, by the file's real path."""

    def with_build_folder(self) -> "Recorded":
        """For commands that use $HOTFORGE_BUILD."""
        return replace(self, installed=self.installed.with_build_folder(self.folder))


@dataclass(frozen=True, kw_only=True)
class Assembly:
    recorded: Recorded
    base: Artifact
    """It gives all files that stay as they are."""
    binaries: Sequence[str] = ()
    """Those that get the new objects and the `change`."""
    objects: NewObjects | None = None
    change: Change = field(default_factory=Change)
    keeps_symbols: bool = False
    ranlib: str = "ranlib"

    @property
    def record(self) -> Record:
        return self.recorded.record

    def link_of(self, name: str) -> Link:
        if link := self._links.get(name) or self.record.link_of(
            self.recorded.installed.content(name)
        ):
            return link
        raise HotforgeError(
            f"hotforge did not see the command that linked {name}", "give --allocator system"
        )

    @cached_property
    def _links(self) -> dict[str, Link]:
        """The link of each installed binary. A file of debug information has its binary's."""
        contents = self.recorded.installed.binaries().items()
        return {name: link for name, content in contents if (link := self.record.link_of(content))}

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_links"}

    def delivering_links(self) -> list[Link]:
        return list({self.link_of(name): name for name in self.binaries if name in self._links})

    def artifact(self, changes: Mapping[str, Change] | None = None) -> Artifact:
        """`changes` has further ones for some binaries."""
        installed = self.recorded.installed
        # One link's output may be installed under several names.
        by_link = dict.fromkeys(map(self.link_of, self.binaries), self.change)
        for link, change in {self.link_of(n): each for n, each in (changes or {}).items()}.items():
            by_link[link] = by_link.get(link, Change()) + change
        names = [*(n for n, link in self._links.items() if link in by_link), *self.binaries]
        plain = {name: installed.content(name) for name in names}
        reason = remaking.reason_to_build_again(self.record, plain)
        for name in () if reason else plain.keys() & self._links.keys():
            by_link[self._links[name]] += self._run_path_of(name)
        remaker = self._remaker(by_link)
        folder = self.record.steps.new_folder()
        for part in ("artifact", "symbols"):
            (folder / part).mkdir()
        if self.objects and self.objects.profiling.profile:
            plain |= installed.static_libraries()
        changed = dict(zip(plain, parallel.each(remaker.remade, plain.values()), strict=True))
        if reason:
            changed |= self._built_again(remaker, reason, folder / "again")
        changed = {name: new for name, new in changed.items() if new != plain.get(name)}
        if not changed:
            return self.base
        symbols = SymbolFolder(folder / "symbols")
        is_instrumented = self.objects and not self.objects.profiling.profile
        for name in () if is_instrumented else changed.keys() & names:
            if ".symtab" not in elf.section_names(changed[name]):
                unstripped = remaker.unstripped(self.link_of(name))
                symbols.file_of(changed[name]).write_bytes(unstripped or changed[name])
        artifact = self.base.with_files(changed, folder / "artifact")
        return replace(artifact, symbols=(symbols, *artifact.symbols))

    def _remaker(self, changes: Mapping[Link, Change]) -> Remaker:
        return Remaker(
            self.record, self.objects, changes, self._links, self.keeps_symbols, self.ranlib
        )

    def _run_path_of(self, name: str) -> Change:
        """What leads a binary to the tree's own libraries, if its own run path does not."""
        installed = self.recorded.installed
        if not self.recorded.is_movable:
            return Change()
        own = elf.interface(installed.content(name))
        folders = {os.path.dirname(n) for n in installed.files if os.path.basename(n) in own.needed}
        steps = (
            os.path.relpath(each or ".", os.path.dirname(name) or ".") for each in sorted(folders)
        )
        wanted = [f"$ORIGIN/{step}".removesuffix("/.") for step in steps]
        return Change() if {*wanted} <= {*own.run_path} else Change(run_path=tuple(wanted))

    def made_movable(self) -> Artifact:
        """The plain build, with a run path in each binary that needs one of its libraries."""
        installed = self.recorded.installed
        names = [
            name
            for name in self._links
            if self._run_path_of(name) != Change()
            and not remaking.reason_to_build_again(self.record, {name: installed.content(name)})
        ]
        return replace(self, binaries=names).artifact() if names else installed

    def _built_again(self, remaker: Remaker, reason: str, folder: Path) -> dict[str, bytes]:
        """The last resort: the project's build, with the new binaries in the place of its own."""
        if not self.recorded.rebuild or self.keeps_symbols:
            raise HotforgeError(
                f"{reason}, which cannot be repeated", "give --allocator system and --no-bolt"
            )
        _log.info("the project is built again, since %s", reason)
        made = {link: remaker.linked(link) for link in remaker.changes}
        replacements = {
            link.output: (self.record.made_by(Origin(link, link.output)), content)
            for link, content in made.items()
            if content
        }
        again, installed = self.recorded.rebuild(replacements, folder), self.recorded.installed
        kept = (
            name
            for name in installed.runnable
            if name not in self._links or self._links[name] not in made
        )
        regular = (name for name, kind in installed.files.items() if "link" not in kind)
        names = (
            {*regular, *self.binaries}
            - ({*kept} - {*self.binaries})
            - installed.static_libraries().keys()
        )
        if lacking := names - {*again.files, *again.runnable}:
            raise HotforgeError(f"{reason}, and a second build lacks {min(lacking)}", _REPEATABLE)
        for name in self.binaries:
            if made[self.link_of(name)] and again.content(name) == installed.content(name):
                raise HotforgeError(f"{reason}, and a second build links it otherwise", _REPEATABLE)
        return {n: again.content(n) for n in names if again.content(n) != installed.content(n)}

    def folder_for_tests(self, *, with_objects: bool) -> BuildFolder | None:
        """The build folder, with the new objects in the programs that only the tests run.

        make builds its tests when it runs them, and so needs the objects and libraries too.
        """
        folder, record = self.recorded.folder, self.record
        if not folder or not self.objects:
            return folder
        paths = {link.output for link in record.links}
        if with_objects:
            paths |= {unit.output for unit in record.units if unit in self.objects}
            paths |= set(map(str, folder.tree.rglob("*.a")))
        inside = (
            os.path.relpath(path, folder.tree) for path in sorted(paths) if os.path.isfile(path)
        )
        names = [
            n
            for n in inside
            if n[:3] != "../" and n not in folder.left_out and n not in folder.delivered
        ]
        remaker = self._remaker({})
        saved = record.steps.new_folder()

        def remake(name: str) -> Path | None:
            if (new := remaker.remade(plain := folder.content(name))) == plain:
                return None
            (path := saved / str(names.index(name))).write_bytes(new)
            return path

        made = zip(names, parallel.each(remake, names), strict=True)
        return replace(folder, replaced={name: path for name, path in made if path})


def delivered_copies(
    record: Record, installed: Artifact, tree: Path, names: Sequence[str]
) -> dict[str, str]:
    """The installed binary that each of these files in the build folder is, or was linked again as.

    libtool links a binary again when it installs it, from the same objects.
    """

    def identity(link: Link) -> object:
        words = [w for w in linking.linker_words(record, link) if w.endswith((".o", ".a"))]
        return re.sub(r"^lt-|T$", "", os.path.basename(link.output)), link.call.process.cwd, *words

    by_content, by_link = {}, dict[object, str]()
    for name, content in installed.binaries().items():
        by_content[content] = name
        if (link := record.link_of(content)) and elf.image_digest(content):
            by_link.setdefault(identity(link), name)
    links = {link.output: link for link in record.links}
    found = {}
    for name in names:
        link = links.get(str(tree / name))
        if own := (link and by_link.get(identity(link))) or by_content.get(
            (tree / name).read_bytes()
        ):
            found[name] = own
    return found
