"""Chooses which of torch's headers to precompile, and which files may use them."""

import functools
import json
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hotforge.core import CommandError, cache, process
from hotforge.npu_build.compiling import depfiles, state
from hotforge.npu_build.compiling.commands import EXTENSION_NAME, Compilation, macro_name
from hotforge.npu_build.compiling.compiler import Compiler
from hotforge.npu_build.compiling.scanning import Source

_TORCH = ("ATen/", "c10/", "torch/")
_RELATIVE_COST = {
    "torch/extension.h": 20,
    "torch/torch.h": 20,
    "torch/all.h": 15,
    "torch/script.h": 10,
    "ATen/ATen.h": 6,
}
"""Roughly how long a header takes to compile, where any other one counts as 1."""
_MIN_TOTAL_COST = 6
"""Below this, over all its users, a header is not worth precompiling."""
_MIN_SHARE = 0.8
"""A further header is added only if this share of the users includes it too."""
_WORD_BYTES = bytes(n if chr(n).isalnum() or chr(n) == "_" else 32 for n in range(128)).ljust(256)


@dataclass(frozen=True, eq=False)
class Header:
    """A precompiled header. It names nothing of the project, so that projects can share it."""

    key: str
    text: str
    command: list[str]
    cwd: str
    words: frozenset[str]
    """Every identifier in the files that it includes."""
    files: frozenset[str]
    search_path: Sequence[str]
    _held: dict[str, bool] = field(default_factory=dict)

    def holds(self, name: str) -> bool:
        """Return whether including `name` after this header would add nothing."""
        if name not in self._held:
            paths = (os.path.join(folder, name) for folder in self.search_path)
            path = next(filter(os.path.isfile, paths), None)
            self._held[name] = path is not None and os.path.normpath(path) in self.files
        return self._held[name]


def assign(
    sources: Mapping[Compilation, Source], compilers: Mapping[str, Compiler], store: cache.Cache
) -> dict[Compilation, Header]:
    """Give a header to each file that begins by including all of it, so that no meaning changes."""
    assigned: dict[Compilation, Header] = {}
    described: dict[object, Header | None] = {}
    remaining = {
        each: source for each, source in sources.items() if compilers[each.programs[-1]].family
    }
    while names := _most_common([source.leading for source in remaining.values()]):
        for compilation, source in list(remaining.items()):
            if not set(names) <= set(source.leading):
                continue
            del remaining[compilation]
            compiler = compilers[compilation.programs[-1]]
            key = (names, compilation.programs[-1], compilation.options_without_name())
            if key not in described:
                described[key] = _describe(names, compilation, compiler, store)
            header = described[key]
            macros = {EXTENSION_NAME}.union(*(source.macros_before[name] for name in names))
            if header and not macros & header.words:
                assigned[compilation] = header
    return assigned


def _most_common(lists: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Return the costliest common header of torch, with those that most of its users also have."""
    counts = Counter(name for names in lists for name in names if name.startswith(_TORCH))
    ranked = sorted(counts, key=lambda name: (-counts[name] * _RELATIVE_COST.get(name, 1), name))
    if not ranked or counts[ranked[0]] * _RELATIVE_COST.get(ranked[0], 1) < _MIN_TOTAL_COST:
        return ()
    users, chosen = lists, set()
    for name in ranked:
        with_name = [names for names in users if name in names]
        if len(with_name) >= _MIN_SHARE * counts[ranked[0]]:
            users = with_name
            chosen.add(name)
    return tuple(name for name in users[0] if name in chosen)


def _describe(
    names: Sequence[str], compilation: Compilation, compiler: Compiler, store: cache.Cache
) -> Header | None:
    """Ask the compiler what the headers include, and drop the options that cannot affect them."""
    text = "".join(f"#include <{name}>\n" for name in names)
    program, options = compilation.programs[-1], compilation.options_without_name()
    command = [program, *(option + value for option, value in options)]
    include_dirs = [value for option, value in options if option in ("-I", "-isystem")]
    tops = state.identities(f"{folder}/{name}" for folder in include_dirs for name in names)

    def fill(folder: Path) -> None:
        (folder / "all.h").write_text(text)
        argv = [*command, "-v", "-M", "-MF", f"{folder}/deps", "-x", "c++", f"{folder}/all.h"]
        env = os.environ | {"LC_ALL": "C"}
        output = process.run(argv, cwd=Path(compilation.cwd), env=env).check().stderr
        search_path = re.findall(r"^ (.+)", output.partition("<...> search starts")[2], re.M)
        listed = (os.path.join(compilation.cwd, path) for path in depfiles.read(folder / "deps"))
        files = [os.path.normpath(path) for path in listed if not path.endswith(f"{folder}/all.h")]
        words: set[bytes] = set()
        for path in files:
            words.update(Path(path).read_bytes().translate(_WORD_BYTES).split())
        (folder / "words").write_bytes(b" ".join(words))
        (folder / "files.json").write_text(json.dumps([files, search_path]))

    try:
        entry = store.entry("header-scan", cache.key(compiler.identity, command, text, tops), fill)
    except CommandError:  # Compiling the files will show what is wrong.
        return None
    words, files, search_path = _load(entry)

    def matters(option: str, value: str) -> bool:
        if option in ("-D", "-U"):
            return macro_name(value) in words
        return not option or any(path.startswith(f"{value}/") for path in files)

    kept = [program, *(option + value for option, value in options if matters(option, value))]
    kept += ["-x", "c++-header"]
    if compiler.family == "clang":
        kept.append("-fpch-instantiate-templates")
    key = cache.key(compiler.identity, kept, text)
    return Header(key, text, kept, compilation.cwd, words, files, search_path)


@functools.lru_cache(maxsize=8)
def _load(entry: Path) -> tuple[frozenset[str], frozenset[str], list[str]]:
    files, search_path = json.loads((entry / "files.json").read_text())
    return frozenset((entry / "words").read_text().split()), frozenset(files), search_path
