"""Links a project's shared libraries into its programs. The libraries are installed as before.

This is never a default, because an upgrade of such a library no longer reaches the programs.
"""

import os
import re
from collections.abc import Iterator

from hotforge.pgo.builders.links import Edit, Link
from hotforge.pgo.remedies.base import Choice, Remedy, Site
from hotforge.pgo.remedies.programs import Programs
from hotforge.pgo.settings import RemedySettings

_LOOKS_UP_CODE = {"dlopen", "dlmopen", "dlsym", "dladdr"}
_KEPT_FLAG = re.compile(r"-l.+|-pthread|-fopenmp|-Wl,--(no-)?whole-archive|-Wl,--(start|end)-group")


class OwnLibraries(Remedy):
    name = "libraries"
    off_flag = "--no-link-libraries"

    def choose(self, settings: RemedySettings, saved: str | None) -> Choice | None:
        is_wanted = bool(saved) if settings.link_libraries is None else settings.link_libraries
        return Choice("own libraries linked in", is_forced=True) if is_wanted else None

    def obstacle(self, programs: Programs, name: str, option: str) -> str | None:
        libraries = programs.own_libraries(name)
        if not libraries:
            return "it loads none of the project's libraries"
        if call := programs.first_call(name, _LOOKS_UP_CODE):
            return f"{call}, so a plug-in could meet a second copy of the libraries"
        own = [programs.interfaces[each] for each in (name, *libraries)]
        sonames = {programs.interfaces[each].soname or os.path.basename(each) for each in libraries}
        for other, interface in programs.loaded(name).items():
            if interface not in own and interface.needed & sonames:
                return f"{other} would load a second copy of the libraries"
        if sum(each.has_constructors for each in own) > 1:
            return "the constructors of its binaries could run in another order"
        return None

    def edit(self, site: Site, option: str) -> Edit:
        """Put each library's objects where the program had the library."""
        libraries = [site.links[each] for each in site.programs.own_libraries(site.name)]
        outputs = {os.path.realpath(link.output) for link in libraries}
        stems = {os.path.basename(path).removeprefix("lib").partition(".so")[0] for path in outputs}

        def names_a_library(arg: str) -> bool:
            if arg.startswith("-l"):
                return arg[2:] in stems
            return os.path.basename(arg).removeprefix("lib").rpartition(".so")[0] in stems

        added = []
        for link in libraries:
            added += [arg for arg in _inputs(link) if not names_a_library(arg)]
            added += ["-lstdc++", "-lm"] if link.argv[0].endswith("g++") else []
        # A program exports what its libraries call back, and must go on doing so.
        exports = sorted(e.partition("@")[0] for e in site.programs.interfaces[site.name].exports)
        added += [f"-Wl,--export-dynamic-symbol={each}" for each in exports]
        dropped = filter(names_a_library, site.links[site.name].argv[1:])
        return Edit(added=tuple(added), dropped=tuple(dropped))

    def price(self, option: str) -> str:
        return (
            "an upgrade of those libraries, or LD_PRELOAD, no longer reaches the programs, "
            "and their licences apply as for static linking"
        )


def _inputs(link: Link) -> Iterator[str]:
    """The objects and libraries of a link, by paths that hold in any folder."""
    for before, arg in zip(link.argv, link.argv[1:], strict=False):
        if before in ("-o", "-Xlinker", "-mllvm"):
            continue
        if arg.startswith("-L"):
            yield f"-L{os.path.join(link.cwd, arg[2:])}"
        elif _KEPT_FLAG.fullmatch(arg):
            yield arg
        elif re.fullmatch(r"[^-].*\.(o|lo|a|so[.\d]*)", arg):
            yield os.path.join(link.cwd, arg)
