"""The link commands of a build, which can be run again for as long as its workspace is there."""

import marshal
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from hotforge.core import process
from hotforge.pgo.artifacts import elf
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.monitor import inputs
from hotforge.pgo.monitor.launcher import Monitor
from hotforge.pgo.toolchains.wrappers import LINKS, records

_STRIPS = re.compile(r"-s|-S|--?strip-(all|debug)")
_RUN_PATH = re.compile(r"--?rpath|-R")
_LIBRARY = re.compile(r"-l(c|stdc\+\+|c\+\+)")
"""The libraries that have an allocator, if a command names them."""
_OUTPUTS = re.compile(r"(--?dependency-file|-Map)=.*")


@dataclass(frozen=True)
class Link:
    cwd: str
    argv: Sequence[str]
    output: str
    env: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class Edit:
    """How a second link differs from the first. Two edits can be added."""

    first: tuple[str, ...] = ()
    """Libraries that go before the command's own, so that their symbols win."""
    added: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    run_path: tuple[str, ...] = ()
    """Folders to search before the binary's own."""

    def __add__(self, other: "Edit") -> "Edit":
        return Edit(**{name: value + getattr(other, name) for name, value in vars(self).items()})


def save(workspace: Path, links: Sequence[Link]) -> None:
    (workspace / LINKS).write_bytes(b"".join(marshal.dumps(asdict(each)) for each in links))


def add_copy(workspace: Path, binary: Path, copy: Path) -> None:
    """Copy a binary, and record the copy as what its link made."""
    shutil.copy2(binary, copy)
    with (workspace / LINKS).open("ab") as stream:
        stream.write(marshal.dumps(asdict(Link(str(copy.parent), (), str(copy), {}))))


def by_code(workspace: Path) -> dict[str | None, Link]:
    """The link of each binary that is still in the workspace, by `elf.code_digest`."""
    links = {each["output"]: Link(**each) for each in records(workspace / LINKS)}
    return {
        digest: link
        for output, link in links.items()
        if elf.is_linked(Path(output)) and (digest := elf.code_digest(Path(output).read_bytes()))
    }


def of(artifact: Artifact, workspace: Path) -> dict[str, Link]:
    """The link of each of an artifact's binaries that was linked in that workspace."""
    linked = by_code(workspace)
    codes = {name: elf.code_digest(content) for name, content in artifact.binaries().items()}
    return {name: linked[code] for name, code in codes.items() if code in linked}


def again(
    link: Link, installed: bytes, edit: Edit, monitor: Monitor, symbols: Path, strip: str
) -> bytes:
    """Link a binary anew, with the run path and the stripping that installing it gave it.

    If that strips it, the folder `symbols` gets an unstripped copy.
    """
    interface, sections = elf.interface(installed), elf.section_names(installed)
    argv = [arg for arg in _without_finish(link.argv) if arg not in edit.dropped]
    place = next((n for n, arg in enumerate(argv) if _LIBRARY.fullmatch(arg)), len(argv))
    argv[place:place] = edit.first
    if run_path := dict.fromkeys([*edit.run_path, *interface.run_path]):
        kind = "disable" if interface.has_old_run_path else "enable"
        argv += [f"-Wl,--{kind}-new-dtags", "-Xlinker", f"-rpath={':'.join(run_path)}"]
    if ".debug_info" not in sections:
        argv.append("-Wl,--strip-debug")
    with monitor.store.scratch() as scratch:
        output = scratch / os.path.basename(link.output)
        monitor.run(
            [*argv, *(["-x", "none"] if edit.added else []), *edit.added, "-o", output],
            cwd=Path(link.cwd),
            env={**inputs.environment(), **link.env, "TMPDIR": str(scratch)},
            log=monitor.store.new_log("link"),
        ).check(f"linking {output.name} again", "give --allocator system and --no-link-libraries")
        if ".symtab" not in sections:
            shutil.copy(output, symbols / str(elf.code_digest(output.read_bytes())))
            process.run([strip, "--strip-all", output]).check(f"stripping {output.name}")
        return output.read_bytes()


def _without_finish(argv: Sequence[str]) -> Iterator[str]:
    """The command without its output and its stripping. Its run paths serve the link alone."""
    remaining = iter(argv)
    for arg in remaining:
        if arg == "-o":
            next(remaining)
        elif arg.startswith("-Wl,") or arg == "-Xlinker":
            for word in [next(remaining)] if arg == "-Xlinker" else arg.split(",")[1:]:
                option, equals, value = word.partition("=")
                if _RUN_PATH.fullmatch(option):
                    yield from ("-Xlinker", f"-rpath-link{equals}{value}")
                elif not _STRIPS.fullmatch(word) and not _OUTPUTS.fullmatch(word):
                    yield from ("-Xlinker", word)
        elif arg != "-s":
            yield arg
