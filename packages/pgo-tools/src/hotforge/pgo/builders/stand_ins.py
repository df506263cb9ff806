"""Finds the plain build's calls of the compiler that no other build needs to make again.

Those are the compilations that feed no binary which training runs, and the links of installed
binaries that it never runs, since the plain build's are delivered in their place.
"""

import json
import marshal
import os
import shutil
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hotforge.pgo.artifacts import ar, elf
from hotforge.pgo.artifacts.install_tree import UNINSTALLED
from hotforge.pgo.artifacts.symbols import Functions, stable_name
from hotforge.pgo.assets import compiler_memo
from hotforge.pgo.builders.target import Built
from hotforge.pgo.toolchains.wrappers import MEMOS

_CALLS, _MEMBERS = "calls", "members.json"
_LINKABLE = (".o", ".a", ".obj", ".os", ".lo")


@dataclass(frozen=True)
class StandIns:
    """The folders of calls in the plain build's cache entry."""

    links: tuple[str, ...] = ()
    compilations: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Call:
    folder: Path
    inputs: Mapping[str, str]
    """The digest of each file that it read in the workspace."""
    objects: set[str]
    """The digests of the object files that it made."""
    has_lto_code: bool
    binaries: Mapping[str, str | None]
    """What it linked: the digest of the code, by the file's name."""


def keep(root: Path, entry: Path) -> None:
    """Copy the calls of the plain build in `root` to its cache entry, each named by its role."""
    used = [path.parent for path in (root / MEMOS).glob(f"*/{compiler_memo.USED}")]
    facts = {each: marshal.loads((each / compiler_memo.FACTS).read_bytes()) for each in used}
    roles = Counter(each["role"] for each in facts.values())
    for folder, each in facts.items():
        if roles[each["role"]] == 1:
            shutil.copytree(folder, entry / _CALLS / each["role"])
    read = {root / path for each in facts.values() for path in each["inputs"] if path[-2:] == ".a"}
    members = {
        compiler_memo.digest_of_code(content, os.fsencode(root.name)): _members(content, root)
        for content in (path.read_bytes() for path in read if path.is_file())
    }
    (entry / _MEMBERS).write_text(json.dumps(members))


def lend(calls: Sequence[str], root: Path) -> None:
    """Let the build in `root` take the results of these calls."""
    (root / compiler_memo.STAND_INS).mkdir()
    for call in map(Path, calls):
        (root / compiler_memo.STAND_INS / call.name).symlink_to(call)


def choose(plain: Built, trained: Collection[str]) -> StandIns:
    """`trained` names the binaries that training runs, installed or not."""
    calls, artifact = list(_calls(plain.folder / _CALLS)), plain.artifact
    codes = {name: elf.code_digest(content) for name, content in artifact.binaries().items()}
    # Packaging may have added libraries that the build did not make.
    built = (name for name in trained if name in codes or name.startswith(UNINSTALLED))
    links = [_links_of(name, codes, calls) for name in built]
    needed = [call for each in links for call in each]
    untrained = {*codes.values()} - {codes[name] for name in codes if name in trained}
    unused_links = sorted(
        str(call.folder)
        for call in calls
        if call.binaries and {*call.binaries.values()} <= untrained and call not in needed
    )
    if not needed or not all(links):
        return StandIns(tuple(unused_links))
    feeding = _feeding(needed, plain)
    # An object of unknown origin, such as one from `ld -r`, may hold any of the others.
    if not feeding <= {digest for call in calls for digest in call.objects}:
        return StandIns(tuple(unused_links))
    unused_compilations = sorted(
        str(call.folder)
        for call in calls
        if call.objects and feeding.isdisjoint(call.objects) and not call.has_lto_code
    )
    return StandIns(tuple(unused_links), tuple(unused_compilations))


def functions_by_source(plain: Built) -> dict[str, set[str]]:
    """What each source defines, by its path in the workspace, as far as the kept calls show."""
    sources = {path for each in plain.compilations for path in each.paths}
    found = defaultdict[str, set[str]](set)
    for folder in (plain.folder / _CALLS).glob("*"):
        facts = marshal.loads((folder / compiler_memo.FACTS).read_bytes())
        own = sources.intersection(os.path.normpath(path).lstrip("/") for path in facts["inputs"])
        for number, (path, _) in enumerate(facts["outputs"]):
            for source in own if path.endswith(_LINKABLE) else ():
                defined = Functions((folder / str(number)).read_bytes()).defined()
                found[source].update(map(stable_name, defined))
    return dict(found)


def _links_of(name: str, codes: Mapping[str, str | None], calls: Sequence[_Call]) -> list[_Call]:
    if name.startswith(UNINSTALLED):
        return [
            each for each in calls if Path(name.removeprefix(UNINSTALLED)).name in each.binaries
        ]
    return [each for each in calls if codes[name] in each.binaries.values()]


def _feeding(links: Sequence[_Call], plain: Built) -> set[str]:
    """The digests of the objects in these links, and in the installed static libraries."""
    members = json.loads((plain.folder / _MEMBERS).read_text())
    found = set()
    for content in plain.artifact.static_libraries().values():
        found.update(_members(content, Path(plain.workspace)))
    for path, digest in (each for link in links for each in link.inputs.items()):
        if digest in members:
            found.update(members[digest])
        elif path.endswith(_LINKABLE) and digest != compiler_memo.MISSING:
            found.add(digest)
    return found


def _members(content: bytes, root: Path) -> list[str]:
    """A link reads the members of a thin archive as files of their own."""
    members = ar.members(content) if content.startswith(ar.MAGIC) else ()
    return [compiler_memo.digest_of_code(data, os.fsencode(root.name)) for _, data in members]


def _calls(top: Path) -> Iterator[_Call]:
    for folder in top.glob("*"):
        facts = marshal.loads((folder / compiler_memo.FACTS).read_bytes())
        outputs = {path: folder / str(n) for n, (path, _) in enumerate(facts["outputs"])}
        objects = [copy.read_bytes() for path, copy in outputs.items() if path.endswith(_LINKABLE)]
        yield _Call(
            folder=folder,
            inputs=facts["inputs"],
            objects={compiler_memo.digest_of_code(each, facts["name"]) for each in objects},
            has_lto_code=any(map(ar.holds_lto_code, objects)),
            binaries={
                os.path.basename(path): elf.code_digest(copy.read_bytes())
                for path, copy in outputs.items()
                if elf.is_linked(copy)
            },
        )
