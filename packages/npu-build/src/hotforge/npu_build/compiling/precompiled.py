"""Makes a precompiled header in the cache, and links it into a build folder.

ninja runs this module, so that other files compile while the header is being made.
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


def is_cached(key: str, store: cache.Cache) -> bool:
    return (store.root / "entries" / "precompiled" / key).is_dir()


def provide(here: Path) -> None:
    """Carry out the recipe in the folder `here`."""
    key, text, command = json.loads((here / RECIPE).read_text())
    with cache.opened() as store:
        # clang reads the header again where it was, so that must not move along with the result.
        source = (
            store.entry("header", cache.key(text), lambda f: (f / NAME).write_text(text)) / NAME
        )
        made = []

        def fill(folder: Path) -> None:
            argv = [*command, source, "-MD", "-MF", folder / "deps", "-o", folder / "header.gch"]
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
