"""Builds with cargo."""

import json
from collections.abc import Iterator
from pathlib import Path

from hotforge.pgo.artifacts import elf, install_tree
from hotforge.pgo.builders.system import System, Workspace, has


def _build(workspace: Workspace) -> Path:
    has_profile = any(option.startswith("--profile") for option in workspace.options)
    command = ["cargo", "build", f"--jobs={workspace.jobs}"]
    if not has_profile:
        command.append("--release")
    finished = workspace.run(
        [*command, "--message-format=json-render-diagnostics", *workspace.options]
    )
    workspace.destination.mkdir()
    install_tree.gather(filter(elf.is_linked, _products(finished.stdout)), workspace.destination)
    return workspace.destination


def _products(messages: str) -> Iterator[Path]:
    for line in messages.splitlines():
        message = json.loads(line) if line.startswith('{"reason":"compiler-artifact"') else None
        if message and {"bin", "cdylib", "example"} & set(message["target"]["kind"]):
            yield from map(Path, message["filenames"])


SYSTEM = System(
    name="cargo",
    detect=has("Cargo.toml"),
    programs=lambda _: {"cargo": "cargo"},
    build=_build,
    compiler=lambda _: "rustc",
    has_own_compiler=True,
)
