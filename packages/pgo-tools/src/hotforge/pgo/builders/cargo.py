"""Builds with cargo."""

import json
from collections.abc import Iterator
from pathlib import Path

from hotforge.pgo.artifacts import elf, install_tree
from hotforge.pgo.builders.system import System, Workspace, has


def _cargo(workspace: Workspace, *words: str) -> list[str]:
    has_profile = any(option.startswith("--profile") for option in workspace.options)
    release = [] if has_profile else ["--release"]
    return ["cargo", *words, f"--jobs={workspace.jobs}", *release, *workspace.options]


def _suite(workspace: Workspace, _: object) -> list[str]:
    sources = (
        path
        for path in workspace.source.rglob("*.rs")
        if not path.is_relative_to(workspace.source / "target")
    )
    if not any(b"#[test]" in path.read_bytes() for path in sources):
        return []
    return _cargo(workspace, "test", "--tests", "--no-fail-fast")


def _build(workspace: Workspace) -> Path:
    finished = workspace.run(_cargo(workspace, "build", "--message-format=json-render-diagnostics"))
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
    suite=_suite,
    before_tests=("cargo", "fetch"),
    compiler=lambda _: "rustc",
    has_own_compiler=True,
)
