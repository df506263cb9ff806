"""Batches on Slurm, through sbatch, squeue and scancel."""

import functools
import logging
import math
import os
import re
import shlex
import shutil
from collections.abc import Sequence

from hotforge.core import MissingError, UsageError, process
from hotforge.jobtree import worker
from hotforge.jobtree.batches import Batch
from hotforge.jobtree.drivers import slurm_options, slurm_reasons
from hotforge.jobtree.drivers.base import Capacity
from hotforge.jobtree.drivers.remote import Backoff, RemoteDriver, SubmittedBatch
from hotforge.jobtree.engines import Slurm
from hotforge.jobtree.protocol import Needs, Order, Problem, Setup

_COMMANDS = ("sbatch", "squeue", "scancel", "sinfo")
_TIMEOUT = 120
_MARGIN_SECONDS = 60
_SUPERVISOR_BYTES = 64 << 20

_log = logging.getLogger(__name__)


class SlurmDriver(RemoteDriver):
    name = "slurm"

    def __init__(self, engine: Slurm, setup: Setup) -> None:
        # No slurm.conf is looked for: on a configless cluster the commands fetch it themselves.
        if absent := [name for name in _COMMANDS if not shutil.which(name)]:
            fix = "install Slurm's client (Debian: apt install slurm-client)"
            raise MissingError(f"{', '.join(absent)} is not on PATH", fix)
        super().__init__(setup, engine.batch_seconds, Backoff(1, 30))
        self.engine = engine
        self.options = [f"--partition={engine.partition}"] if engine.partition else []
        self.options += engine.options
        self.ids: dict[str, str] = {}
        self.announced: set[str] = set()

    def _ask(self, *argv: str) -> process.Finished:
        return process.run(argv, env=slurm_options.environment(), timeout=_TIMEOUT)

    @functools.cached_property
    def nodes(self) -> list[tuple[Capacity, float]]:
        """Each kind of node in the partition that sbatch will use, with its time limit."""
        partition = slurm_options.chosen(self.options, "partition", os.environ)
        which = f"--partition={partition}" if partition else "--all"
        finished = self._ask("sinfo", "--noheader", "--exact", "--format=%c|%m|%l|%P", which)
        if not finished.ok:
            raise MissingError(
                f"Slurm does not answer: {finished.stderr.strip() or 'sinfo timed out'}",
                "see `hotforge doctor --only slurm`",
            )
        lines = finished.stdout.splitlines()
        default = [] if partition else [line for line in lines if line.rstrip().endswith("*")]
        if not (nodes := parse_nodes("\n".join(default or lines))):
            where = f" in the partition {partition}" if partition else ""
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
        options, cpus = self.options, math.ceil(needs.cpus)
        if needs.memory:
            memory = min(needs.memory + _SUPERVISOR_BYTES, self.max_memory(needs))
            options = slurm_options.with_memory(options, memory, cpus)
        argv += [*options, f"--cpus-per-task={cpus}"]
        if all(order.needs.time for order in orders):
            longest = max(order.needs.time or 0 for order in orders)
            seconds = longest + _MARGIN_SECONDS + 2 * self.batch_seconds * (len(orders) > 1)
            allowed = max(limit for node, limit in self.nodes if node.holds(needs))
            argv.append(f"--time={math.ceil(min(seconds, allowed) / 60)}")
        # Slurm expands % in this name, and drops backslashes from it.
        argv.append("--output=" + ("/dev/null" if "\\" in log else log.replace("%", "%%")))
        script = f"exec {shlex.join(worker.command('batch', batch.path))} >>{shlex.quote(log)} 2>&1"
        argv += ["--open-mode=append", f"--job-name={batch.token}", "--chdir=/", f"--wrap={script}"]
        env = slurm_options.environment(sets_memory=bool(needs.memory))
        finished = process.run(argv, env=env, timeout=_TIMEOUT)
        if not finished.ok:
            return Problem("lost", f"sbatch failed: {finished.stderr.strip() or 'it timed out'}")
        self.ids[batch.token] = finished.stdout.strip().partition(";")[0]
        return None

    def _queue(self) -> dict[str, tuple[str, str, str]] | None:
        finished = self._ask(
            "squeue", "--noheader", "--me", "--all", "--states=all", "--format=%i|%T|%j|%r"
        )
        if not finished.ok:
            _log.warning("squeue failed, and will be asked again: %s", finished.stderr.strip())
            return None
        return parse_queue(finished.stdout)

    def ended(self, submitted: Sequence[SubmittedBatch]) -> dict[str, Problem]:
        if (queue := self._queue()) is None:
            return {}
        found = {}
        for batch in (submission.batch for submission in submitted):
            number, state, reason = queue.get(batch.token, ("", "no longer listed", ""))
            if not number or state in slurm_reasons.FINISHED:
                number = number or self.ids.get(batch.token, batch.token)
                found[batch.token] = slurm_reasons.explain(number, state, batch.log_tail())
            elif state != "PENDING":
                continue
            elif slurm_reasons.never_starts(reason) and batch.revoke():
                self._ask("scancel", number)
                found[batch.token] = Problem("unmeetable", f"Slurm would never start it: {reason}")
            elif slurm_reasons.needs_a_person(reason) and reason not in self.announced:
                self.announced.add(reason)
                _log.warning("Slurm job %s may not start until somebody acts: %s", number, reason)
        return found

    def cancel(self, submitted: Sequence[SubmittedBatch]) -> None:
        queue = self._queue() or {}
        listed = filter(None, (queue.get(submission.batch.token) for submission in submitted))
        if live := [number for number, state, _ in listed if state not in slurm_reasons.FINISHED]:
            self._ask("scancel", *live)


def parse_queue(text: str) -> dict[str, tuple[str, str, str]]:
    """Map each job's name to its number, its state and its reason, which may be any text."""
    rows = (line.strip().split("|", 3) for line in text.splitlines())
    return {row[2]: (row[0], row[1], row[3]) for row in rows if len(row) == 4}


def parse_nodes(text: str) -> list[tuple[Capacity, float]]:
    rows = re.findall(r"^\s*(\d+)\+?\|(\d+)\+?\|([^|\s]+)", text, re.MULTILINE)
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
