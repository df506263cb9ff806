"""Builds with cargo."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hotforge.pgo.artifacts import elf, install_tree
from hotforge.pgo.builders import offers
from hotforge.pgo.builders.offers import Kind, Offer
from hotforge.pgo.builders.system import System, Workspace, has

PROGRAMS = "hotforge-programs"
"""The folder of the build folder that gets the benchmarks and tests of --also-build."""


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
    build = _cargo(workspace, "build", "--message-format=json-render-diagnostics")
    view = workspace.monitor.view
    made = _artifacts(workspace.run(build).stdout, "bin", "cdylib", "example")
    products = (Path(view.real(name)) for each in made for name in each["filenames"])
    workspace.destination.mkdir()
    tree = workspace.under_prefix(workspace.destination)
    install_tree.gather(filter(elf.is_linked, products), tree)
    for words in workspace.further_targets():
        for each in _artifacts(workspace.run([*build, *words]).stdout, "bench", "test"):
            # cargo's own name for it ends in a hash.
            copy = workspace.source / PROGRAMS / each["target"]["kind"][0] / each["target"]["name"]
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(view.real(each["executable"]), copy)
    return workspace.destination


def _artifacts(messages: str, *kinds: str) -> Iterator[dict[str, Any]]:
    for line in messages.splitlines():
        message = json.loads(line) if line.startswith('{"reason":"compiler-artifact"') else None
        if message and {*kinds} & {*message["target"]["kind"]}:
            yield message


def _offer(folder: Path, names: Sequence[str], kind: Kind) -> Offer:
    word, place = ("test", "tests") if kind == "tests" else ("bench", "benches")
    manifests = dict(offers.build_files(folder, names, "Cargo.toml"))
    places = tuple(os.path.join(each, place, "") for each in manifests)
    has_files = any(name.startswith(places) and name.endswith(".rs") for name in names)
    if not has_files and not any(f"[[{word}]]" in text for text in manifests.values()):
        return Offer()
    flag = " --bench" if word == "bench" else " --quiet"
    each = f'for each in "$HOTFORGE_BUILD"/{PROGRAMS}/{word}/*'
    command = f'{each}; do (cd "$HOTFORGE_BUILD" && "$each"{flag}) || exit; done'
    return Offer((), (f"--{word}=*",), (command,))


SYSTEM = System(
    name="cargo",
    detect=has("Cargo.toml"),
    programs=lambda _: {"cargo": "cargo"},
    build=_build,
    suite=_suite,
    before_tests=("cargo", "fetch"),
    compiler=lambda _: "rustc",
    has_own_compiler=True,
    offer=_offer,
)
