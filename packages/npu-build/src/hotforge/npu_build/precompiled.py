"""The precompiled header, which projects share through the cache.

ninja runs this module, so that files without the header compile while it is being made.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hotforge.core import cache
from hotforge.npu_build import state, writing
from hotforge.npu_build.toolchain import Toolchain

_NAME = "torch.h"


class Header(NamedTuple):
    output: str
    depfile: str
    command: list[str]
    flags: list[str]
    """For the files that use it."""


def plan(
    toolchain: Toolchain, headers: Sequence[str], flags: Sequence[str], folder: Path
) -> Header:
    text = "".join(f"#include <{header}>\n" for header in headers)
    compile_it = [*toolchain.driver, *flags, "-x", "c++-header"]
    if toolchain.family == "clang":
        compile_it.append("-fpch-instantiate-templates")
    key = cache.key(toolchain.identity, compile_it, text)
    here = folder / f"pch-{key[:12]}"
    writing.if_changed(here / _NAME, text)
    writing.if_changed(here / "recipe.json", json.dumps([key, text, compile_it]))
    output = f"{here.name}/{_NAME}.gch"
    use = ["-include", f"{here.name}/{_NAME}", "-Winvalid-pch"]
    command = [sys.executable, "-m", __name__, here.name]
    return Header(output, f"{output}.d", command, use)


def dependencies(depfile: Path) -> list[str]:
    """The prerequisites in a compiler's makefile rule."""
    rule = os.fsdecode(depfile.read_bytes()).replace("\\\n", " ").partition(": ")[2]
    words = re.findall(r"(?:\\[ #]|\S)+", rule)
    return [
        re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") if "\\" in word or "$" in word else word
        for word in words
    ]


def provide(here: Path) -> None:
    key, text, compile_it = json.loads((here / "recipe.json").read_text())
    with cache.opened() as store:
        # clang reads the header again where it was, so that must not move along with the result.
        source = (
            store.entry("header", cache.key(text), lambda f: (f / _NAME).write_text(text)) / _NAME
        )
        made = []

        def fill(folder: Path) -> None:
            argv = [*compile_it, source, "-MD", "-MF", "deps", "-o", "header.gch"]
            # In this process's group, so that it ends with the build.
            if subprocess.run(argv, cwd=folder, check=False).returncode:
                sys.exit(1)
            seen = state.identities(dependencies(folder / "deps"))
            (folder / "seen.json").write_text(json.dumps(seen))
            made.append(folder)

        while True:
            entry = store.entry("precompiled", key, fill)
            seen = json.loads((entry / "seen.json").read_text())
            if made or (now := state.identities(seen)) == seen:
                break
            key = cache.key(key, now)
    link = here / f"{_NAME}.gch"
    writing.if_changed(here / f"{link.name}.d", (entry / "deps").read_bytes())
    writing.if_changed(here / f"{link.name}.sum", key)  # ccache hashes this in the header's place.
    link.unlink(missing_ok=True)
    link.symlink_to(entry / "header.gch")


if __name__ == "__main__":
    provide(Path(sys.argv[1]))
