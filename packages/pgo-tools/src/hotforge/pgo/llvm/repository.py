"""Questions to a git repository, through GitPython."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hotforge.core import CommandError, MissingError, UsageError, process

if TYPE_CHECKING:
    import git

_NO_PROMPT = {"GIT_TERMINAL_PROMPT": "0"}


@dataclass(frozen=True)
class Repository:
    repo: "git.Repo"
    path: Path

    def try_query(self, *args: str) -> str | None:
        """Return git's output, or None if it fails. A partial clone fetches nothing for it."""
        env = _NO_PROMPT | {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
        status, output, _ = self.repo.git.execute(
            ["git", *args], with_extended_output=True, with_exceptions=False, env=env
        )
        return None if status else str(output)

    def query(self, *args: str) -> str:
        if (output := self.try_query(*args)) is None:
            raise CommandError(f"git {' '.join(args)} failed in {self.path}", "try `git fsck`")
        return output

    def commit(self, ref: str) -> str | None:
        return self.try_query(
            "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}"
        )

    def shallow_commits(self) -> set[str]:
        path = Path(self.repo.common_dir, "shallow")
        return set(path.read_text().split()) if path.exists() else set()

    def run(self, *args: str | Path) -> process.Finished:
        """Run what may take long or reach a remote, and so must end when hotforge does."""
        return run_git(*args, cwd=self.path)


def run_git(*args: str | Path, cwd: Path | None = None) -> process.Finished:
    require_git()
    return process.run(["git", *args], cwd=cwd, env=os.environ | _NO_PROMPT)


def require_git() -> None:
    if not shutil.which("git"):
        raise MissingError("there is no git", "install git")


def require_ref(ref: str) -> None:
    if not ref or ref.startswith("-") or "\0" in ref:
        raise UsageError(f"{ref!r} is not a ref", "give a branch, a tag or a commit")


@contextmanager
def opened(path: Path, *, search: bool = False) -> Iterator[Repository]:
    require_git()
    import git  # It fails at import where there is no git.

    try:
        repo = git.Repo(path, search_parent_directories=search, expand_vars=False)
    except (git.InvalidGitRepositoryError, git.NoSuchPathError):
        raise UsageError(f"{path} is not a git repository", "give a clone of LLVM") from None
    with repo:
        yield Repository(repo, path)
