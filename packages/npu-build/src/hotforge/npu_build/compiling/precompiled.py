"""Makes a precompiled header in the cache, and links it into a build folder.

A build runs this module as a step, so that other files compile while the header is being made.
"""

import json
import subprocess
import sys
from pathlib import Path

from hotforge.core import cache
from hotforge.npu_build import writing
from hotforge.npu_build.compiling import depfiles, state

NAME = "torch.h"
RECIPE = "recipe.json"
CCACHE_VARIABLES = {
    "CCACHE_SLOPPINESS": "pch_defines,time_macros",
    "CCACHE_PCH_EXTSUM": "1",
    "CCACHE_DEPEND": "1",
}
"""Without these, ccache would not keep an object that used a precompiled header."""


def command(here: Path) -> list[str]:
    """Return the command that carries out the recipe in the folder `here`."""
    return [sys.executable, "-P", "-m", __name__, str(here)]


def is_own_file(path: str) -> bool:
    """Return whether a compiler lists this file only since it used a precompiled header."""
    is_wrapper = path.endswith(f"/{NAME}") and ("/entries/header/" in path or "/pch-" in path)
    return is_wrapper or path.endswith(".gch")


def is_cached(key: str, store: cache.Cache) -> bool:
    return (store.root / "entries" / "precompiled" / key).is_dir()


def provide(here: Path) -> None:
    """Carry out the recipe in the folder `here`."""
    key, text, compiler = json.loads((here / RECIPE).read_text())
    with cache.opened() as store:
        # clang reads the header again where it was, so that must not move along with the result.
        source = (
            store.entry("header", cache.key(text), lambda f: (f / NAME).write_text(text)) / NAME
        )
        made = []

        def fill(folder: Path) -> None:
            outputs = ["-MD", "-MF", f"{folder}/deps", "-o", f"{folder}/header.gch"]
            argv = [*compiler, "-c", str(source), *outputs]  # A -Wl flag would start the linker.
            # In this process's group, so that it ends with the build.
            if subprocess.run(argv, check=False).returncode:
                sys.exit(1)
            seen = state.identities(depfiles.read(folder / "deps"))
            (folder / "seen.json").write_text(json.dumps(seen))
            made.append(folder)

        while True:
            entry = store.entry("precompiled", key, fill)
            seen = json.loads((entry / "seen.json").read_text())
            if made or (now := state.identities(seen)) == seen:
                break
            key = cache.key(key, now)
    link = here / f"{NAME}.gch"
    writing.if_changed(here / f"{link.name}.d", (entry / "deps").read_bytes())
    writing.if_changed(here / f"{link.name}.sum", key)  # ccache hashes this in the header's place.
    link.unlink(missing_ok=True)
    link.symlink_to(entry / "header.gch")


if __name__ == "__main__":
    provide(Path(sys.argv[1]))
