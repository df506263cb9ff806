"""One mirror for each remote, in the cache, and worktrees on top of it."""

import logging
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hotforge.core import HotforgeError, UsageError, cache, files, locks, progress
from hotforge.core.credentials import without_credentials
from hotforge.core.housekeeping import Item
from hotforge.pgo.llvm import repository, revisions
from hotforge.pgo.llvm.repository import Repository

UPSTREAM = "https://github.com/llvm/llvm-project.git"
_OWN_HEAD = "hotforge-head"
_FETCH = ("fetch", "--quiet", "--prune", "--tags", "--force", "--update-shallow", "origin")

_log = logging.getLogger(__name__)


@contextmanager
def mirror(remote: str, *, offline: bool = False, partial: bool = False) -> Iterator[Repository]:
    """The remote's mirror, locked, and up to date if the remote answers.

    Its branches are under origin/, so a branch that the user makes in a worktree is safe.
    """
    if not remote or remote.startswith("-"):
        raise UsageError(f"{remote!r} is not a remote", "give a git URL or a path")
    remote = os.path.realpath(remote) if os.path.exists(remote) else remote
    with cache.opened() as store:
        path = store.root / "mirrors" / cache.key(remote)
        with locks.exclusive(store.root / "locks" / f"mirror-{path.name}", "the mirror's update"):
            if is_new := not path.exists():
                if offline:
                    fix = "run it once without --offline"
                    raise HotforgeError(
                        f"there is no mirror of {without_credentials(remote)} yet", fix
                    )
                _create(remote, path, store, partial)
            os.utime(path)
            with repository.opened(path) as found:
                if not offline and not is_new:
                    with progress.stage("mirror"):
                        fetched = found.run(*_FETCH)
                    if not fetched.ok:
                        reason = without_credentials(fetched.stderr.strip().partition("\n")[0])
                        _log.warning(
                            "using the mirror as it is, since it cannot be updated: %s", reason
                        )
                yield found


def holds_work(item: Item) -> bool:
    """Whether a cache item is a mirror with a checkout, a branch or a stash, and must be kept."""
    if item.kind != "mirrors":
        return False
    mirror, packed = item.path, item.path / "packed-refs"
    links = (os.fsdecode(path.read_bytes()).strip() for path in mirror.glob("worktrees/*/gitdir"))
    has_branches = any(mirror.glob("refs/heads/*")) or (mirror / "refs/stash").exists()
    has_branches |= packed.exists() and b" refs/heads/" in packed.read_bytes()
    return has_branches or any(map(os.path.exists, links))


def _create(remote: str, path: Path, store: cache.Cache, partial: bool) -> None:
    staging = Path(tempfile.mkdtemp(dir=store.root / "tmp"))
    steps: list[tuple[str, ...]] = [
        ("init", "--quiet", "--bare"),
        ("remote", "add", "origin", remote),
        ("config", "remote.origin.pushurl", "hotforge-mirrors-are-read-only"),
        (*_FETCH, "--filter=blob:none") if partial else _FETCH,
    ]
    try:
        with progress.stage("mirror"):
            for step in steps:
                repository.run_git(*step, cwd=staging).check(
                    f"mirroring {without_credentials(remote)}",
                    "check the URL and your access to it",
                )
        repository.run_git("remote", "set-head", "origin", "--auto", cwd=staging)
        path.parent.mkdir(exist_ok=True)
        staging.rename(path)
    finally:
        files.remove_tree(staging)


def resolve(found: Repository, ref: str, remote: str = "origin") -> str:
    """A branch of the remote, a tag, a commit, or a revision such as r500000."""
    repository.require_ref(ref)
    if commit := found.commit(f"refs/remotes/{remote}/{ref}") or found.commit(ref):
        return commit
    if re.fullmatch(r"r[0-9]{1,12}", ref):
        return revisions.History(found, None, None).commit(int(ref[1:]))
    raise UsageError(f"the remote has no branch, tag or commit {ref}", "check the name")


def checkout(
    ref: str,
    dest: str | os.PathLike[str],
    *,
    remote: str = UPSTREAM,
    clean: bool = False,
    offline: bool = False,
    partial: bool = False,
) -> str:
    """Put `ref` in the worktree `dest`, and return its commit."""
    repository.require_ref(ref)
    dest = Path(dest).expanduser().resolve()
    shown = without_credentials(remote)
    foreign = UsageError(
        f"{dest} is not a checkout that hotforge made of {shown}, and was left alone",
        "give a new or empty --dest",
    )
    if not _is_unused(dest) and not (dest / ".git").is_file():
        raise foreign
    with mirror(remote, offline=offline, partial=partial) as found:
        commit = resolve(found, ref)
        if _is_unused(dest):  # Only now, since another run may have had the lock first.
            # --force takes the place of a worktree that was deleted from there.
            add = ("worktree", "add", "--force", "--detach", "--no-checkout", dest, commit)
            found.run(*add).check("making the worktree", "check that --dest can be written")
        with repository.opened(dest) as tree:
            if Path(tree.repo.common_dir).resolve() != found.path.resolve():
                raise foreign
            # Without the note, the first checkout was cut short and the files are hotforge's.
            note = Path(tree.repo.git_dir, _OWN_HEAD)
            if note.exists() and not clean:
                require_unchanged(tree, "--clean", note.read_text())
            switch(tree, commit, discard=clean or not note.exists())
            note.write_text(commit)
    return commit


def _is_unused(dest: Path) -> bool:
    return not dest.exists() or (dest.is_dir() and not any(dest.iterdir()))


def require_unchanged(tree: Repository, flag: str, own_head: str = "") -> None:
    fix = f"commit them on a branch, or give {flag} to discard them"
    status = tree.run("status", "--porcelain").check("git status").stdout.splitlines()
    if status:
        shown = "".join(f"\n  {line}" for line in status[:10])
        raise UsageError(f"{tree.path} has local changes:{shown}", fix)
    kept = ("--branches", "--remotes", "--tags", *filter(None, [own_head]))
    if own_head and tree.try_query("rev-list", "-1", "HEAD", "--not", *kept):
        raise UsageError(f"{tree.path} has local commits that are on no branch", fix)


def switch(tree: Repository, commit: str, *, discard: bool) -> None:
    fix = "a partial clone needs its remote for files that it has not seen: try again online"
    force = ["--force"] if discard else []
    with progress.stage("checkout"):
        tree.run("checkout", "--quiet", "--detach", *force, commit, "--").check(
            f"checking out {commit}", fix
        )
        if discard:
            tree.run("clean", "-fdq").check("removing untracked files")
