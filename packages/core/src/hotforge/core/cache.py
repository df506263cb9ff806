"""The cache: folders that are built once, under a lock, and never change afterwards."""

import errno
import hashlib
import json
import os
import platform
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import files, locks, places
from hotforge.core.errors import MissingError

# configure takes a $CC with "icc" anywhere in its path for Intel's compiler, so no scratch folder's
# path has those letters, and the random part of its name is hexadecimal.
_PLAIN_PATH = re.compile(r"(?!.*icc)[A-Za-z0-9_./+-]+")

RUN_SCRATCH_NAME = re.compile(r"hotforge-[0-9a-f]{10}-([0-9a-f]{12}|\d+)(/[0-9a-f]{32})?")
"""The part of a path that differs among the scratch folders made within `Cache.for_run`."""


def key(*facts: object) -> str:
    """A name for everything that affects an entry."""
    text = json.dumps(facts, sort_keys=True, default=os.fspath)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Cache:
    root: Path
    scratch_prefix: str = "hotforge-"

    def entry(
        self, kind: str, name: str, fill: Callable[[Path], object], *, quiet: bool = False
    ) -> Path:
        """The entry's folder. If there is none, `fill` gets an empty one to make it in."""
        target = self.root / "entries" / kind / name
        if not target.is_dir():
            lock = self.root / "locks" / f"{kind}-{name}"
            with locks.exclusive(lock, "" if quiet else f"another run to finish the same {kind}"):
                if not target.is_dir():
                    self._publish(target, fill)
        os.utime(target)
        return target

    def _publish(self, target: Path, fill: Callable[[Path], object]) -> None:
        staging = self._new_folder(self.root / "tmp")
        try:
            fill(staging)
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                staging.rename(target)
            except OSError as error:
                # Another machine, which the lock did not reach, was first. Its entry is as good.
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                    raise
        finally:
            files.remove_tree(staging)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder whose path is safe in PATH, makefiles and compiler flags."""
        folder = self.lasting_scratch()
        try:
            yield folder
        finally:
            files.remove_tree(folder)

    def lasting_scratch(self) -> Path:
        """A scratch folder that stays until the caller removes it, or until `for_run` ends."""
        return self._new_folder(self._scratch_home()).resolve()

    @contextmanager
    def scratch_for_any_user(self) -> Iterator[Path]:
        """A scratch folder that a process can still reach after it has given up being root.

        It lies outside the cache, and other users cannot list its parent to learn its name.
        """
        parent = self._new_folder(Path("/tmp"))
        try:
            parent.chmod(0o711)
            (folder := parent / os.urandom(16).hex()).mkdir()
            folder.chmod(0o755)
            yield folder.resolve()
        finally:
            files.remove_tree(parent)

    def _new_folder(self, home: Path) -> Path:
        folder = home / f"{self.scratch_prefix}{os.urandom(6).hex()}"
        folder.mkdir(mode=0o700)
        return folder

    def _scratch_home(self) -> Path:
        homes = (str(self.root / "tmp"), os.path.realpath(tempfile.gettempdir()))
        return Path(next(filter(_PLAIN_PATH.fullmatch, homes), "/tmp"))

    @contextmanager
    def for_run(self, name: str) -> Iterator["Cache"]:
        """The cache for one run, which waits for any other run of the same name.

        The run's scratch folders are removed at its end, also those of workers that were killed.
        """
        own = Cache(self.root, f"hotforge-{key(self.root, name)[:10]}-")
        with locks.exclusive(self.root / "locks" / f"run-{name}", "another run of the same build"):
            own._remove_scratch()
            try:
                yield own
            finally:
                own._remove_scratch()

    def _remove_scratch(self) -> None:
        for home in {self.root / "tmp", self._scratch_home(), Path("/tmp")}:
            for folder in home.glob(f"{self.scratch_prefix}*"):
                files.remove_tree(folder)

    @contextmanager
    def workspace(self, name: str) -> Iterator[Path]:
        """A scratch folder whose path is the same in every run, unless runs overlap.

        Compilers write paths into their output, so a build is repeatable only at one path.
        """
        own = key(self.root, platform.node(), name)[:10]
        with locks.first_free(self.root / "locks" / f"workspace-{own}") as number:
            files.remove_tree(folder := self._scratch_home() / f"hotforge-{own}-{number}")
            folder.mkdir(mode=0o700)
            try:
                yield folder.resolve()
            finally:
                files.remove_tree(folder)

    def run_folder(self, name: str) -> Path:
        """A scratch folder that lasts as long as `for_run`, at the same path in a resumed run."""
        folder = self.root / "tmp" / f"{self.scratch_prefix}{name}"
        folder.mkdir(exist_ok=True)
        return folder

    def new_log(self, name: str) -> Path:
        stamp = time.strftime("%Y%m%d-%H%M%S")
        return self.root / "logs" / f"{stamp}-{name}-{os.urandom(3).hex()}.log"

    def heavy_work(self) -> AbstractContextManager[None]:
        """Held during heavy work, which would spoil another run's timings."""
        return locks.shared(self._quiet_lock(), "another run to finish timing")

    def exclusive_timing(self) -> AbstractContextManager[None]:
        """Held while timing: no other run of this machine and cache builds or times meanwhile."""
        return locks.exclusive(self._quiet_lock(), "other runs to finish, before timing")

    def _quiet_lock(self) -> Path:
        """One for each running kernel, since work on another machine disturbs no timing."""
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return self.root / "locks" / f"quiet-{boot}"


@contextmanager
def opened(*, alone: bool = False) -> Iterator[Cache]:
    """Use the cache. Nothing is pruned until the block ends; `alone` is for pruning."""
    root = Path(places.cache_root())
    with ExitStack() as stack:
        try:
            places.make_private(str(root))
            if alone:
                stack.enter_context(locks.exclusive(root / "use.lock", "runs that use the cache"))
            else:
                stack.enter_context(locks.shared(root / "use.lock", "cache.prune to finish"))
            for name in ("locks", "logs", "tmp"):
                (root / name).mkdir(exist_ok=True)
        except OSError as error:
            raise MissingError(
                f"cannot use the cache {root}: {error.strerror}",
                "set HOTFORGE_CACHE_DIR to a folder that you own and can write to",
            ) from error
        yield Cache(root)
