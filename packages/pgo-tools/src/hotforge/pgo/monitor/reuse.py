"""Cache entries for work whose inputs are known only after it has run."""

import functools
import json
import logging
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from hotforge.core import cache, files, locks
from hotforge.pgo.monitor.inputs import Inputs

_RECORD = "inputs.json"
_MAX_VERSIONS_TRIED = 4

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    folder: Path
    inputs: Inputs


@dataclass(frozen=True)
class RunCache:
    """The cache as one run sees it: its own results, and earlier ones whose inputs still stand."""

    store: cache.Cache
    run: str
    """Changes when a run is resumed, since anything may have changed in between."""
    fresh: bool = False

    def entry(
        self,
        kind: str,
        key: str,
        fill: Callable[[Path], Inputs],
        is_usable: Callable[[Path], bool] = lambda folder: True,
    ) -> Entry:
        """`key` covers what hotforge gives the work. `fill` does it, and tells what it read."""
        key = cache.key(key, code_version())

        def fill_and_record(folder: Path) -> None:
            inputs = fill(folder)
            if unsettled := [*inputs.changed_meanwhile, *inputs.touched_meanwhile]:
                _log.info("%s changed meanwhile, so the %s is made again", unsettled[0], kind)
                files.remove_tree(folder)
                folder.mkdir(mode=0o700)
                inputs = fill(folder)
            (folder / _RECORD).write_text(json.dumps({"run": self.run, "inputs": asdict(inputs)}))

        lock = self.store.root / "locks" / f"{kind}-{key}"
        with locks.exclusive(lock, f"another job to finish the same {kind}"):
            versions = (self.store.root / "entries" / kind).glob(f"{key}-*")
            reasons = []
            for folder in sorted(versions, key=os.path.getmtime)[::-1][:_MAX_VERSIONS_TRIED]:
                run, inputs = _read_record(folder)
                if (run != self.run and self.fresh) or not is_usable(folder):
                    continue
                if run == self.run or not (reason := inputs.first_change()):
                    os.utime(folder)
                    return Entry(folder, inputs)
                reasons.append(reason)
            if reasons:
                _log.info("an earlier %s is not reused: %s", kind, reasons[0])
            folder = self.store.entry(kind, f"{key}-{os.urandom(4).hex()}", fill_and_record)
        return Entry(folder, _read_record(folder)[1])


def _read_record(folder: Path) -> tuple[str, Inputs]:
    record = json.loads((folder / _RECORD).read_text())
    return record["run"], Inputs(**record["inputs"])


@functools.cache
def code_version() -> str:
    """A digest of this package's own code, which a version number would not tell in a checkout."""
    package = Path(__file__).parents[1]
    paths = sorted(path for path in package.rglob("*") if path.suffix in (".py", ".c", ".h"))
    return cache.key([files.file_digest(path) for path in paths])
