"""Links a project's shared libraries into its programs. The libraries are installed as before."""

import os
import re
from collections.abc import Iterator, Mapping

from hotforge.pgo.builders.links import Edit, Link
from hotforge.pgo.remedies.base import Programs

PRICE = "a new version of those libraries no longer reaches the programs"

_DYNAMIC = {"dlopen", "dlmopen", "dlsym", "dladdr"}
_KEPT_FLAG = re.compile(r"-l.+|-pthread|-fopenmp|-Wl,--(no-)?whole-archive|-Wl,--(start|end)-group")


def obstacle(programs: Programs, name: str) -> str | None:
    """Why that program must keep loading its libraries, or None."""
    libraries = programs.own_libraries(name)
    if not libraries:
        return "it loads none of the project's libraries"
    if _DYNAMIC & programs.imports(name):
        return "it may load plug-ins, which would see a second copy of the libraries' state"
    for other, interface in programs.interfaces.items():
        is_plug_in = not interface.loader and not (interface.soname or "").startswith("lib")
        if (
            is_plug_in
            and other not in libraries
            and {*programs.own_libraries(other)} & {*libraries}
        ):
            return f"the plug-in {other} would see a second copy of the libraries' state"
    return None


def edit(edit: Edit, programs: Programs, name: str, links: Mapping[str, Link]) -> None:
    """Put each library's objects where the program had the library. `links` has each binary's."""
    libraries = [links[each] for each in programs.own_libraries(name)]
    outputs = {os.path.realpath(link.output) for link in libraries}
    stems = {os.path.basename(path).removeprefix("lib").partition(".so")[0] for path in outputs}

    def names_one(link: Link, arg: str) -> bool:
        if arg.startswith("-l"):
            return arg[2:] in stems
        return os.path.basename(arg).removeprefix("lib").rpartition(".so")[0] in stems

    edit.dropped |= {arg for arg in links[name].argv[1:] if names_one(links[name], arg)}
    for link in libraries:
        edit.added += [arg for arg in _inputs(link) if not names_one(link, arg)]
        edit.added += ["-lstdc++", "-lm"] if link.argv[0].endswith("g++") else []
    # A program exports what its libraries call back, and must go on doing so.
    exports = sorted(each.partition("@")[0] for each in programs.interfaces[name].exports)
    edit.added += [f"-Wl,--export-dynamic-symbol={each}" for each in exports]


def _inputs(link: Link) -> Iterator[str]:
    """The objects and libraries of a link, by paths that hold in any folder."""
    for before, arg in zip(link.argv, link.argv[1:], strict=False):
        if arg.startswith("-L"):
            yield f"-L{os.path.join(link.cwd, arg[2:])}"
        elif _KEPT_FLAG.fullmatch(arg):
            yield arg
        elif before not in ("-o", "-Xlinker") and re.fullmatch(r"[^-].*\.(o|lo|a|so[.\d]*)", arg):
            yield os.path.join(link.cwd, arg)
