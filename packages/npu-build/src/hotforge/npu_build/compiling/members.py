"""Finds the distinct compilations of a build, and what each may share with the others."""

import os
from collections import Counter
from dataclasses import dataclass, field, replace

from hotforge.core import UsageError, cache
from hotforge.npu_build.compiling import compiler, conflicts, headers
from hotforge.npu_build.compiling.commands import EXTENSION_NAME, Build, Compilation
from hotforge.npu_build.compiling.scanning import Scanner, Source


@dataclass
class Member:
    """A source file that is compiled once, alone or in a group, for one or more links."""

    compilation: Compilation
    compiler: compiler.Compiler
    source: Source | None
    """None if the file cannot be scanned, and is therefore compiled as it was given."""
    links: list[str] = field(default_factory=list)
    header: headers.Header | None = None

    def can_precede(self, later: "Member") -> bool:
        """Return whether `later` may follow this file in one translation unit."""
        if not self.source or not later.source or self.setup() != later.setup():
            return False
        if any(mark in each.compilation.path for each in (self, later) for mark in '"\n'):
            return False
        holds = self.header.holds if self.header else lambda _: False
        return not any(conflicts.between(self.source, later.source, holds))

    def setup(self) -> object:
        """Return what the members of a group must have in common."""
        header = self.header and self.header.key
        return self.compilation.command, self.compilation.cwd, self.links, header


def members_of(build: Build, store: cache.Cache) -> dict[str, Member]:
    """Return the build's members, under names that stay the same wherever the project lies."""
    programs = {each.programs[-1] for link in build.links for each in link.compilations}
    compilers = {program: compiler.identify(program) for program in programs}
    scanner = Scanner(build.external_dirs)
    distinct: dict[object, Member] = {}
    for link in build.links:
        for compilation in link.compilations:
            if not os.path.isfile(compilation.path):
                fix = "restore the file, or take it out of the list of sources"
                raise UsageError(f"the source file {compilation.path} does not exist", fix)
            if link.strips:  # Debug information takes a third of the time, and would be discarded.
                compilation = replace(compilation, command=(*compilation.command, "-g0"))
            source = scanner.scan(compilation) if compilation.can_be_scanned else None
            key: object = compilation
            if source and source.is_understood and EXTENSION_NAME not in source.words:
                options = compilation.options_without_name()
                key = (compilation.path, compilation.cwd, compilation.programs, options)
            member = Member(compilation, compilers[compilation.programs[-1]], source)
            distinct.setdefault(key, member).links.append(link.output)
    sources = {each.compilation: each.source for each in distinct.values() if each.source}
    assigned = headers.assign(sources, compilers, store)
    members, uses = {}, Counter[str]()
    for member in distinct.values():
        member.header = assigned.get(member.compilation)
        name = os.path.relpath(member.compilation.path, build.root)
        uses[name] += 1
        members[name if uses[name] == 1 else f"{name} ({uses[name]})"] = member
    return members
