"""LLVM's revision numbers: each first-parent commit on main adds one."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from hotforge.core import HotforgeError, UsageError
from hotforge.pgo.llvm import repository
from hotforge.pgo.llvm.repository import Repository

KNOWN = {
    "186155b89c2d2a2f62337081e3ca15f676c9434b": 375505,
    "af870e11aed7a5c475ae41a72e3015c4c88597d1": 425000,
    "906ebd5830e6053b50c52bf098e3586b567e8499": 450000,
    "530d14a99611a71f8f3eb811920fd7b5c4d4e1f8": 475000,
    "173855f9b0bdfe45d71272596b510650bfc1ca33": 500000,
}
"""The first is the base. The others save counting, and serve clones that do not reach it."""

# A remote's comes first: the local branch may be behind, or have commits of its own.
_MAINS = ("upstream/main", "cros/main", "origin/main", "origin/HEAD", "origin/master")
_LOCAL_MAINS = ("main", "master")


def revision_of(
    repo: str | os.PathLike[str],
    ref: str = "HEAD",
    *,
    main: str | None = None,
    base: str | None = None,
) -> int:
    """The number of the point where `ref` left main. `base` is SHA=N."""
    with repository.opened(Path(repo), search=True) as found:
        return History(found, main, base).revision(ref)


def commit_of(
    repo: str | os.PathLike[str],
    revision: int | str,
    *,
    main: str | None = None,
    base: str | None = None,
) -> str:
    """The commit on main that has this number, given as 375505 or "r375505"."""
    if not (match := re.fullmatch(r"r?([0-9]{1,12})", str(revision).strip())):
        raise UsageError(f"{revision!r} is not a revision", "write it like r375505")
    with repository.opened(Path(repo), search=True) as found:
        return History(found, main, base).commit(int(match[1]))


def svn_number(message: str) -> int | None:
    """Only the last line counts: a revert quotes the reverted commit's higher up."""
    match = re.fullmatch(r"llvm-svn: ([0-9]+)", message.rstrip().rpartition("\n")[2])
    return int(match[1]) if match else None


class History:
    def __init__(self, repo: Repository, main: str | None, base: str | None) -> None:
        self.repo, self.shallow = repo, repo.shallow_commits()
        self.main_name = main or self._detect_main()
        self.main = self._resolve(self.main_name)
        self.known: Mapping[str, int] = KNOWN
        if base:
            if not (match := re.fullmatch(r"(.+)=r?([0-9]{1,12})", base)):
                raise UsageError(f"--base cannot be {base!r}", "write SHA=N")
            self.known = {self._resolve(match[1]): int(match[2])}
        self.first = min(self.known.values())

    def _detect_main(self) -> str:
        others = self.repo.query("for-each-ref", "--format=%(refname)", "refs/remotes/*/main")
        names = [*(f"refs/remotes/{name}" for name in _MAINS), *others.split(), *_LOCAL_MAINS]
        if name := next(filter(self.repo.commit, names), None):
            return name.removeprefix("refs/remotes/")
        fix = "git fetch origin main:refs/remotes/origin/main, or name it with --main"
        raise UsageError(f"{self.repo.path} has no main branch", fix)

    def _resolve(self, ref: str) -> str:
        repository.require_ref(ref)
        if commit := self.repo.commit(ref):
            return commit
        fix = "git fetch --unshallow" if self.shallow else "check the name, or fetch it"
        raise UsageError(f"{self.repo.path} has no commit {ref}", fix)

    def _lacking(self, problem: str, fix: str) -> HotforgeError:
        if self.shallow:
            return HotforgeError(f"{problem}: the clone is too shallow", "git fetch --unshallow")
        return HotforgeError(problem, fix)

    def _depth(self, commit: str) -> int:
        """How many of main's first-parent commits are not ancestors of `commit`."""
        return int(
            self.repo.query("rev-list", "--count", "--first-parent", self.main, f"^{commit}")
        )

    def _at(self, depth: int) -> str | None:
        return self.repo.commit(f"{self.main}~{depth}")

    def _tip(self) -> int | None:
        """Main's own number, if a known commit is among its first parents."""
        for commit, number in sorted(self.known.items(), key=lambda item: -item[1]):
            if self.repo.commit(commit) and self._at(depth := self._depth(commit)) == commit:
                return number + depth
        return None

    def revision(self, ref: str) -> int:
        commit = self._resolve(ref)
        point = self._at(depth := self._depth(commit))
        # Behind a shallow commit of the branch there may be a later merge from main.
        if not point or (
            self.shallow
            and self.shallow & {*self.repo.query("rev-list", commit, f"^{point}").split()}
        ):
            problem = f"{ref} shares no history with {self.main_name}"
            raise self._lacking(problem, "check the ref, and --main")
        tip = self._tip()
        if tip is not None and tip - depth >= self.first:
            return tip - depth
        # Without the base in sight, a shallow clone cannot tell an old commit from a quoted one.
        number = svn_number(self.repo.query("log", "-1", "--format=%B", point))
        if number is None or (tip is None and self.shallow):
            problem = (
                f"{point} is not counted from r{self.first}, and has no llvm-svn line to trust"
            )
            raise self._lacking(problem, "give --base SHA=N if this is not LLVM's own history")
        return number

    def commit(self, revision: int) -> str:
        tip = self._tip()
        if tip is not None and revision > tip:
            raise HotforgeError(f"{self.main_name} ends at r{tip}, before r{revision}", "git fetch")
        if tip is not None and revision >= self.first:
            found = self._at(tip - revision)
        elif revision >= self.first or (tip is None and self.shallow):
            found = None
        else:
            start = self.main if tip is None else self._at(tip - self.first + 1)
            search = (
                "log",
                "-z",
                "--first-parent",
                "--format=%H %B",
                f"--grep=^llvm-svn: {revision}$",
            )
            records = self.repo.query(*search, start).split("\0") if start else []
            matches = (r.partition(" ") for r in records)
            found = next((sha for sha, _, text in matches if svn_number(text) == revision), None)
        if not found:
            problem = f"no commit on {self.main_name} is known to be r{revision}"
            raise self._lacking(problem, "check the number, --main and --base")
        return found
