"""LLVM checkouts."""

from invoke import Context

from hotforge.cli import contract
from hotforge.core.errors import UsageError


@contract.task(
    {
        "repo": "A clone of LLVM. Default: this folder.",
        "ref": "Print the revision at which this left main. Default: HEAD.",
        "rev": "Print the commit of this revision, such as r500000.",
        "main": "The main branch. Default: a remote's main, else the local one.",
        "base": "SHA=N: count from this commit instead of LLVM's own base.",
        "json": contract.JSON_HELP,
    }
)
def rev(
    _: Context,
    repo: str = ".",
    ref: str | None = None,
    rev: str | None = None,
    main: str | None = None,
    base: str | None = None,
    json: bool = False,
) -> None:
    """Turn a ref into LLVM's revision number, or a number into its commit."""
    with contract.running(json) as output:
        from hotforge.pgo import llvm

        if ref and rev:
            raise UsageError("--ref and --rev ask opposite questions", "give one of them")
        if rev:
            commit = llvm.commit_of(repo, rev, main=main, base=base)
            output.result({"revision": int(rev.strip().lstrip("r")), "commit": commit}, commit)
        else:
            number = llvm.revision_of(repo, ref or "HEAD", main=main, base=base)
            output.result({"revision": number}, f"r{number}")


@contract.task(
    {
        "ref": "A branch, a tag, a commit, or a revision such as r500000. Default: main.",
        "dest": "The folder of the checkout.",
        "remote": "The repository's URL or path. Default: llvm-project on GitHub.",
        "clean": "Discard local changes.",
        "offline": "Use the mirror as it is.",
        "partial": "Make a new mirror without files, and fetch them as checkouts need them.",
        "json": contract.JSON_HELP,
    }
)
def checkout(
    _: Context,
    ref: str = "main",
    dest: str = "",
    remote: str | None = None,
    clean: bool = False,
    offline: bool = False,
    partial: bool = False,
    json: bool = False,
) -> None:
    """Check LLVM out, as a worktree of a cached mirror."""
    with contract.running(json) as output:
        from pathlib import Path

        from hotforge.pgo.internal_api import checkouts

        if not dest:
            raise UsageError("no folder is named", "give --dest DIR")
        source = remote or checkouts.UPSTREAM
        commit = checkouts.checkout(
            ref, dest, remote=source, clean=clean, offline=offline, partial=partial
        )
        output.result({"commit": commit, "path": Path(dest).resolve()}, commit)
