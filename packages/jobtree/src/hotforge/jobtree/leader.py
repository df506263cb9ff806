"""The loop that hands out jobs and commits what comes back."""

import collections
import logging
import sqlite3
import time
from collections.abc import Iterable
from contextlib import suppress

from hotforge.core import progress
from hotforge.jobtree import database
from hotforge.jobtree.drivers.base import Driver, Event, Returned
from hotforge.jobtree.failures import Killed
from hotforge.jobtree.folder import Folder, LeadLost
from hotforge.jobtree.protocol import Note, Outcome, Problem
from hotforge.jobtree.ready_queue import Queue
from hotforge.jobtree.tree import Ready, Tree

_TICK_SECONDS = 0.2
_PLAIN_LINE_SECONDS = 60
_MAX_INTERRUPTIONS = 3

_log = logging.getLogger(__name__)
_messages = logging.getLogger("hotforge.jobtree.messages")


class Leader:
    def __init__(
        self, folder: Folder, tree: Tree, driver: Driver, retries: int, fail_fast: bool
    ) -> None:
        self.folder, self.tree, self.driver = folder, tree, driver
        self.retries, self.fail_fast = retries, fail_fast
        self.queue = Queue(tree)
        self.pending: list[Outcome] = []
        self.commit_by = self.next_tick = 0.0
        self.next_line = time.monotonic() + _PLAIN_LINE_SECONDS
        self.tries: collections.Counter[int] = collections.Counter()
        self.interruptions: collections.Counter[int] = collections.Counter()
        self.done, self.failed = tree.counts().get("done", 0), 0
        self.listed: list[int] = []

    def lead(self) -> None:
        """Run jobs until nothing more can run."""
        try:
            adopted = set(self.driver.running())
            self._enqueue([ready for ready in self.tree.ready() if ready.job not in adopted])
            self._loop()
        finally:
            progress.update("jobs", "")
            try:
                with suppress(sqlite3.Error):
                    self._commit()
            except LeadLost:
                self.driver.disown()
                raise
            finally:
                self.driver.close()

    def _loop(self) -> None:
        while not (self.fail_fast and self.failed):
            self.driver.start(self.queue)
            now, has_running = time.monotonic(), bool(self.driver.running())
            if self.pending and (now >= self.commit_by or not self.queue or not has_running):
                self._commit()
                continue
            if not has_running:
                return
            if now >= self.next_tick:
                self._tick(now)
            until = min(self.next_tick, self.commit_by) if self.pending else self.next_tick
            for event in self.driver.wait(max(until - now, 0)):
                self._receive(event)

    def _receive(self, event: Event) -> None:
        if isinstance(event, Note):
            log = _messages if event.is_message else logging.getLogger("hotforge")
            log.log(event.level, "%s", event.text, extra=event.extra)
        elif isinstance(event, Returned):
            self._enqueue(filter(None, [self.tree.pending_attempt(*event)]))
        else:
            if not self.pending:
                self.commit_by = time.monotonic() + self.driver.commit_delay
            self.pending.append(event)
            for text in () if self.driver.sends_notes else event.messages:
                _messages.info("%s", text)

    def _enqueue(self, jobs: Iterable[Ready]) -> None:
        for ready in jobs:
            if rejection := self.driver.rejection(ready.needs):
                attempt, problem = self.tree.order(ready).attempt, Problem("unmeetable", rejection)
                self.pending.append(Outcome(ready.job, attempt, problem=problem))
            else:
                self.queue.add(ready)

    def _commit(self) -> None:
        self.folder.require_lead()
        tree, outcomes = self.tree, self.pending
        tree.became_ready, tree.completed_chains = [], []
        with database.transaction(tree.db):
            for outcome in outcomes:
                # A batch's result file is read again by a leader that follows a killed one.
                if job := tree.pending_attempt(outcome.job, outcome.attempt):
                    tree.record_attempt(outcome)
                    if outcome.problem:
                        tree.fail(outcome, self._retry(job, outcome.problem))
                    else:
                        tree.succeed(outcome)
                        self.done += 1
        self.pending = []
        self.driver.committed()
        for chain in tree.completed_chains:
            self.folder.remove_shared(chain)
        self._enqueue(tree.became_ready)

    def _retry(self, job: Ready, problem: Problem) -> Ready | None:
        needs = job.needs
        if problem.is_interruption and self.interruptions[job.job] < _MAX_INTERRUPTIONS:
            self.interruptions[job.job] += 1
            _log.warning("%s (job %d) is submitted again: %s", job.name, job.job, problem.message)
            return job
        self.tries[job.job] += 1
        allowed = self.retries if needs.retries is None else needs.retries
        if problem.reason == "unmeetable" or self.tries[job.job] > allowed:
            self.failed += 1
            return None
        _log.warning("%s (job %d) will be tried again: %s", job.name, job.job, problem.message)
        if problem.reason == "memory" and needs.memory:
            more = min(needs.memory * needs.memory_growth, self.driver.max_memory(needs))
            return job._replace(needs=needs._replace(memory=int(more)))
        return job

    def _tick(self, now: float) -> None:
        self.next_tick = now + _TICK_SECONDS
        self.folder.require_lead()
        if self.folder.kill_requested():
            raise Killed("the run was ended by jobs.kill", "run it again; finished work is kept")
        running = list(self.driver.running())
        if running != self.listed:
            with database.transaction(self.tree.db):
                database.put(self.tree.db, "running", running)
            self.listed = running
        line = f"jobs: {self.done} done, {len(running)} running, {len(self.queue)} queued"
        line += f", {self.failed} failed" if self.failed else ""
        progress.update("jobs", line)
        if now >= self.next_line:
            self.next_line = now + _PLAIN_LINE_SECONDS
            _log.info("%s", line, extra={"stage": "jobs", "status": line})
