"""cargo."""

import json
from collections.abc import Iterator
from pathlib import Path

from hotforge.pgo import elf, install_trees
from hotforge.pgo.systems.base import System, Workspace, has


def _build(space: Workspace) -> Path:
    has_profile = any(option.startswith("--profile") for option in space.options)
    command = ["cargo", "build", *["--release"] * (not has_profile), f"--jobs={space.jobs}"]
    finished = space.run([*command, "--message-format=json-render-diagnostics", *space.options])
    space.destination.mkdir()
    install_trees.gather(filter(elf.is_linked, _products(finished.stdout)), space.destination)
    return space.destination


def _products(messages: str) -> Iterator[Path]:
    for line in messages.splitlines():
        message = json.loads(line) if line.startswith('{"reason":"compiler-artifact"') else None
        if message and {"bin", "cdylib", "example"} & set(message["target"]["kind"]):
            yield from map(Path, message["filenames"])


SYSTEM = System(
    name="cargo", detect=has("Cargo.toml"), programs=lambda _: {"cargo": "cargo"}, build=_build
)
