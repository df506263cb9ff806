"""What lets a reviewer tie a report to its source, its recipe and the files that were delivered."""

import os
import shlex
import shutil
from collections.abc import Iterator, Sequence
from importlib.metadata import distributions
from pathlib import Path

from hotforge.core import files, process
from hotforge.core.credentials import without_credentials
from hotforge.pgo.artifacts import install_tree
from hotforge.pgo.reports.result import HotSource
from hotforge.pgo.sources import listing
from hotforge.pgo.sources.snapshot import Source
from hotforge.pgo.toolchains.base import LINE_TABLES, Profiling
from hotforge.pgo.toolchains.c_family import CToolchain
from hotforge.pgo.toolchains.recipe import Recipe


def version() -> str:
    names = "hotforge", "hotforge-pgo-tools"
    return next((each.version for name in names for each in distributions(name=name)), "unknown")


def commit(source: Source) -> str | None:
    """The snapshot's commit, with whether the source differs from it. None outside git."""
    if not os.path.lexists(source.tree / ".git") or not shutil.which("git"):
        return None
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env["GIT_OPTIONAL_LOCKS"] = "0"
    head = process.run(["git", "rev-parse", "--verify", "HEAD"], cwd=source.tree, env=env)
    if not head.ok:
        return None
    # The snapshot leaves out some tracked files, which git would take for deleted ones.
    argv = ["git", "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all"]
    status = process.run(argv, cwd=source.original.folder, env=env)
    if not status.ok:
        return f"{head.stdout.strip()}, and git cannot tell whether there are changes"
    has_changes = any(
        not line.startswith("??") or _is_code_of(source, line[3:])
        for line in filter(None, status.stdout.split("\0"))
    )
    return head.stdout.strip() + (", with uncommitted changes" if has_changes else "")


def _is_code_of(source: Source, name: str) -> bool:
    """A file that git does not track is a change only if the build could have compiled it."""
    return os.path.splitext(name)[1] in listing.NATIVE and os.path.lexists(source.tree / name)


def checksum(path: Path) -> str:
    """As sha256sum prints it. A tree's manifest has the checksum of each of its files."""
    file = path / install_tree.MANIFEST if path.is_dir() else path
    return f"{files.file_digest(file)}  {file.relative_to(path.parent)}"


def recipe_in_full(
    recipe: Recipe, further_flags: Sequence[str], sources: Sequence[HotSource]
) -> Iterator[tuple[str, str]]:
    """All that is added to the project's own flags. PROFILE stands for the bundle's counts."""
    toolchain = recipe.toolchain
    using = toolchain.profile_flags(Profiling(profile=Path("PROFILE")))
    parts = {
        "Flags after the project's": (*recipe.flags, *using, *recipe.codegen_flags),
        "Flags that keep the plain build's meaning": further_flags,
        "Flags for this report": (
            (*LINE_TABLES, *toolchain.remark_flags) if isinstance(toolchain, CToolchain) else ()
        ),
        "Merged sources": [each.path for each in sources if each.form == "merged"],
    }
    for label, words in parts.items():
        if words:
            yield label, shlex.join(map(without_credentials, words))
    for each in (each for each in sources if each.form != "merged"):
        label = "Left as in the plain build" if each.form == "plain" else f"Compiled {each.form}"
        yield label, without_credentials(f"{each.path}: {each.reason or 'there is no LTO'}")
