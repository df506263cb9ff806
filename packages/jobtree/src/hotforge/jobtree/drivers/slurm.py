"""Batches on Slurm, through sbatch, squeue and scancel."""

import functools
import logging
import math
import re
import shlex
import shutil
from collections.abc import Sequence

from hotforge import probes
from hotforge.core import MissingError, UsageError, process
from hotforge.jobtree import worker
from hotforge.jobtree.batches import Batch
from hotforge.jobtree.drivers.base import Capacity
from hotforge.jobtree.drivers.remote import Backoff, RemoteDriver, SubmittedBatch
from hotforge.jobtree.engines import Slurm
from hotforge.jobtree.protocol import Needs, Order, Problem, Setup

_FINISHED = {
    "COMPLETED",
    "FAILED",
    "CANCELLED",
    "TIMEOUT",
    "OUT_OF_MEMORY",
    "NODE_FAIL",
    "PREEMPTED",
}
_FINISHED |= {"BOOT_FAIL", "DEADLINE"}
_NEVER_STARTS = (
    r"Partition(Config|NodeLimit|TimeLimit)|BadConstraints|Invalid(Account|QOS)|\w+PerJobLimit"
)
_TIMEOUT = 120
_MARGIN_SECONDS = 60
_SUPERVISOR_BYTES = 64 << 20

_log = logging.getLogger(__name__)


class SlurmDriver(RemoteDriver):
    name = "slurm"

    def __init__(self, engine: Slurm, setup: Setup) -> None:
        absent = [name for name in ("squeue", "scancel", "sinfo") if not shutil.which(name)]
        if not (found := probes.probe("slurm", launch=False)):
            raise MissingError(found.reason, "; ".join(found.fixes))
        if absent:
            raise MissingError(f"{', '.join(absent)} is not on PATH", "install Slurm's client")
        super().__init__(setup, engine.batch_seconds, Backoff(1, 30))
        self.engine = engine
        self.ids: dict[str, str] = {}

    @functools.cached_property
    def nodes(self) -> list[tuple[Capacity, float]]:
        """Each kind of node, with its time limit."""
        partition = [f"--partition={self.engine.partition}"] if self.engine.partition else []
        argv = ["sinfo", "--noheader", "--exact", "--format=%c|%m|%l", *partition]
        text = process.run(argv, timeout=_TIMEOUT).check("asking Slurm", "check the cluster").stdout
        if not (nodes := parse_nodes(text)):
            where = f" in the partition {self.engine.partition}" if partition else ""
            raise UsageError(f"Slurm has no nodes{where}", "choose a partition that sinfo lists")
        return nodes

    def rejection(self, needs: Needs) -> str | None:
        limits = [limit for node, limit in self.nodes if node.holds(needs)]
        if not limits:
            largest = max(node for node, _ in self.nodes)
            return largest.rejection(needs, "Slurm's largest node")
        if (needs.time or 0) > max(limits):
            return f"it asks for {needs.time:g} s, and Slurm allows {max(limits):g} s"
        return None

    def max_memory(self, needs: Needs) -> float:
        return max((node.memory for node, _ in self.nodes if node.cpus >= needs.cpus), default=0)

    def has_room(self, needs: Needs) -> bool:
        return len(self.submitted) < self.engine.max_jobs

    def submit(self, batch: Batch, orders: Sequence[Order]) -> Problem | None:
        needs, log = orders[0].needs, f"{batch.path}/log"
        argv = ["sbatch", "--parsable", "--no-requeue", "--nodes=1", "--ntasks=1", "--export=ALL"]
        argv += [f"--partition={self.engine.partition}"] if self.engine.partition else []
        argv += [*self.engine.options, f"--cpus-per-task={math.ceil(needs.cpus)}"]
        if needs.memory:
            memory = min(needs.memory + _SUPERVISOR_BYTES, self.max_memory(needs))
            argv.append(f"--mem={math.ceil(memory / 2**20)}M")
        if all(order.needs.time for order in orders):
            longest = max(order.needs.time or 0 for order in orders)
            seconds = longest + _MARGIN_SECONDS + 2 * self.batch_seconds * (len(orders) > 1)
            allowed = max(limit for node, limit in self.nodes if node.holds(needs))
            argv.append(f"--time={math.ceil(min(seconds, allowed) / 60)}")
        # Slurm expands % in this name, and drops backslashes from it.
        argv.append("--output=" + ("/dev/null" if "\\" in log else log.replace("%", "%%")))
        script = f"exec {shlex.join(worker.command('batch', batch.path))} >>{shlex.quote(log)} 2>&1"
        argv += ["--open-mode=append", f"--job-name={batch.token}", "--chdir=/", f"--wrap={script}"]
        finished = process.run(argv, timeout=_TIMEOUT)
        if not finished.ok:
            return Problem("lost", f"sbatch failed: {finished.stderr.strip() or 'it timed out'}")
        self.ids[batch.token] = finished.stdout.strip().partition(";")[0]
        return None

    def _queue(self) -> dict[str, tuple[str, str, str]] | None:
        argv = ["squeue", "--noheader", "--me", "--all", "--states=all", "--format=%i|%T|%j|%r"]
        finished = process.run(argv, timeout=_TIMEOUT)
        if not finished.ok:
            _log.warning("squeue failed, and will be asked again: %s", finished.stderr.strip())
            return None
        return parse_queue(finished.stdout)

    def ended(self, submitted: Sequence[SubmittedBatch]) -> dict[str, Problem]:
        queue, found = self._queue(), {}
        for submission in submitted if queue is not None else ():
            token = submission.batch.token
            number, state, reason = (queue or {}).get(token, ("", "no longer listed", ""))
            if (
                state == "PENDING"
                and re.fullmatch(_NEVER_STARTS, reason)
                and submission.batch.revoke()
            ):
                process.run(["scancel", number], timeout=_TIMEOUT)
                found[token] = Problem("unmeetable", f"Slurm would never start it: {reason}")
            elif not number or state in _FINISHED:
                found[token] = explain(
                    number or self.ids.get(token, token), state, submission.batch.log_tail()
                )
        return found

    def cancel(self, submitted: Sequence[SubmittedBatch]) -> None:
        queue = self._queue() or {}
        listed = [queue.get(submission.batch.token) for submission in submitted]
        if numbers := [each[0] for each in listed if each and each[1] not in _FINISHED]:
            process.run(["scancel", *numbers], timeout=_TIMEOUT)


def explain(number: str, state: str, log: str) -> Problem:
    if state == "OUT_OF_MEMORY" or re.search(r"(?i)exceeded .*memory limit|oom[-_]kill", log):
        return Problem("memory", f"killed for memory by Slurm (job {number})")
    if state == "TIMEOUT" or "DUE TO TIME LIMIT" in log:
        return Problem("time", f"killed for time by Slurm (job {number})")
    return Problem("lost", f"Slurm job {number} left no result, and is {state}")


def parse_queue(text: str) -> dict[str, tuple[str, str, str]]:
    """Map each job's name to its number, its state and its reason, which may be any text."""
    rows = (line.strip().split("|", 3) for line in text.splitlines())
    return {row[2]: (row[0], row[1], row[3]) for row in rows if len(row) == 4}


def parse_nodes(text: str) -> list[tuple[Capacity, float]]:
    rows = re.findall(r"^\s*(\d+)\+?\|(\d+)\+?\|(\S+)", text, re.MULTILINE)
    # A cluster that does not schedule memory reports 1 MB.
    return [
        (Capacity(int(cpus), int(memory) << 20 if int(memory) > 1 else math.inf), _seconds(limit))
        for cpus, memory, limit in rows
    ]


def _seconds(limit: str) -> float:
    if not (match := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", limit)):
        return math.inf
    days, hours, minutes, seconds = map(int, match.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
