"""Links a project's shared libraries into its programs. The libraries are installed as before.

This is never a default, because an upgrade of such a library no longer reaches the programs.
"""

import os
import re

from hotforge.pgo.recording import linking
from hotforge.pgo.recording.linking import Change
from hotforge.pgo.remedies.base import Choice, Remedy, Site
from hotforge.pgo.remedies.programs import Programs
from hotforge.pgo.settings import RemedySettings

_LOOKS_UP_CODE = {"dlopen", "dlmopen", "dlsym", "dladdr"}
_KEPT_FLAG = re.compile(r"-l.+|-pthread|-fopenmp")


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

    def change(self, site: Site, option: str) -> Change:
        """Put each library's objects where the program had the library."""
        names, record = site.programs.own_libraries(site.name), site.assembly.record
        libraries = [site.assembly.link_of(each) for each in names]
        outputs = {os.path.realpath(link.output) for link in libraries}
        stems = {os.path.basename(path).removeprefix("lib").partition(".so")[0] for path in outputs}

        def names_a_library(arg: str) -> bool:
            if arg.startswith("-l"):
                return arg[2:] in stems
            return os.path.basename(arg).removeprefix("lib").rpartition(".so")[0] in stems

        added = []
        for link in libraries:
            folder = link.call.process.cwd
            for word in map("".join, linking.arguments(record, link)):
                if word.startswith("-L"):
                    added.append(f"-L{os.path.join(folder, word[2:])}")
                elif not names_a_library(word) and _KEPT_FLAG.fullmatch(word):
                    added.append(word)
                elif not names_a_library(word) and re.fullmatch(r"[^-].*\.(a|so[.\d]*)", word):
                    added.append(os.path.join(folder, word))
            added += ["-lstdc++", "-lm"] if link.call.is_cxx_driver else []
        # A program exports what its libraries call back, and must go on doing so.
        exports = sorted(e.partition("@")[0] for e in site.programs.interfaces[site.name].exports)
        added += [f"-Wl,--export-dynamic-symbol={each}" for each in exports]
        dropped = filter(
            names_a_library, linking.linker_words(record, site.assembly.link_of(site.name))
        )
        return Change(added=tuple(added), dropped=tuple(dropped), absorbed=tuple(names))

    def price(self, option: str) -> str:
        return (
            "an upgrade of those libraries, or LD_PRELOAD, no longer reaches the programs, "
            "and their licences apply as for static linking"
        )
