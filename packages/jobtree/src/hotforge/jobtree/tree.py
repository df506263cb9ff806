"""The tree in the database, and how each outcome changes it. No step here recurses."""

import functools
import json
import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hotforge.jobtree import database
from hotforge.jobtree.database import storable
from hotforge.jobtree.protocol import Needs, Order, Outcome, Spawn

ROOT = 1

_INSERT = """INSERT INTO jobs
    (id, name, needs, parent, parent_chain, chain, state, payload, payload_promises, base)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"""


class Ready(NamedTuple):
    job: int
    name: str
    needs: Needs


@functools.lru_cache(maxsize=1024)
def _encode_needs(needs: Needs) -> str:
    return json.dumps(needs)


@functools.lru_cache(maxsize=1024)
def _decode_needs(needs: str) -> Needs:
    return Needs(*json.loads(needs))


def _joined(positions: Sequence[int]) -> str:
    return " ".join(map(str, positions))


class Tree:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self.became_ready: list[Ready] = []
        self.completed_chains: list[int] = []

    def root(self) -> tuple[str, bool] | None:
        """Return the root job's name and whether it has run, or None if there is no root."""
        row = self.db.execute("SELECT name, state FROM jobs WHERE id = ?", (ROOT,)).fetchone()
        return (row[0], row[1] == "done") if row else None

    def set_root(self, root: Spawn) -> None:
        """Set the root, or replace one that has not succeeded yet."""
        name, needs, payload = storable(root.name), _encode_needs(root.needs), root.job.data
        if self.root():
            change = "UPDATE jobs SET name = ?, needs = ?, payload = ? WHERE id = ?"
            self.db.execute(change, (name, needs, payload, ROOT))
        else:
            self.db.execute(_INSERT, (ROOT, name, needs, None, None, ROOT, "ready", payload, "", 0))

    def is_finished(self) -> bool:
        return bool(database.get(self.db, "finished"))

    def reopen(self) -> None:
        self.db.execute("UPDATE jobs SET state = 'ready' WHERE state = 'failed'")

    def ready(self) -> Iterator[Ready]:
        rows = self.db.execute("SELECT id, name, needs FROM jobs WHERE state = 'ready'")
        return (Ready(job, name, _decode_needs(needs)) for job, name, needs in rows)

    def counts(self) -> dict[str, int]:
        return dict(self.db.execute("SELECT state, count(*) FROM jobs GROUP BY state"))

    def live_chains(self) -> set[int]:
        rows = self.db.execute("SELECT chain FROM jobs WHERE state != 'done' OR unfinished")
        return {chain for (chain,) in rows}

    def pending_attempt(self, job: int, attempt: int) -> Ready | None:
        """Return the job if the tree is waiting for this attempt at it."""
        query = "SELECT name, needs FROM jobs WHERE id = ? AND state = 'ready' AND attempts = ?"
        row = self.db.execute(query, (job, attempt - 1)).fetchone()
        return Ready(job, row[0], _decode_needs(row[1])) if row else None

    def order(self, ready: Ready) -> Order:
        attempts, chain, parent_chain, payload, promises, base = self.db.execute(
            "SELECT attempts, chain, parent_chain, payload, payload_promises, base"
            " FROM jobs WHERE id = ?",
            (ready.job,),
        ).fetchone()
        values = self.values([base + int(position) for position in promises.split()])
        identity = ready.job, attempts + 1, ready.name, ready.needs
        return Order(*identity, chain, parent_chain, payload, base, values)

    def values(self, jobs: list[int]) -> list[tuple[int, bytes, int]]:
        """Return the jobs' results and all that they promise. A job promises only later jobs."""
        found = []
        query = "SELECT result, result_promises, first_spawn FROM jobs WHERE id = ?"
        while jobs:
            result, promises, base = self.db.execute(query, (job := jobs.pop(),)).fetchone()
            found.append((job, result, base))
            jobs += [base + int(position) for position in promises.split()]
        return sorted(found, reverse=True)

    def record_attempt(self, outcome: Outcome) -> None:
        problem = outcome.problem
        texts = [*map(storable, problem[:3]), problem.error] if problem else [None] * 4
        usage = outcome.wall, outcome.cpu, outcome.peak, outcome.log
        self.db.execute(
            "INSERT INTO attempts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (outcome.job, outcome.attempt, *usage, *texts),
        )
        for text in outcome.messages:
            self.db.execute("INSERT INTO messages VALUES (?, ?)", (outcome.job, storable(text)))

    def fail(self, outcome: Outcome, retry: Ready | None) -> None:
        self.db.execute(
            "UPDATE jobs SET attempts = ?, state = ?, needs = coalesce(?, needs) WHERE id = ?",
            (
                outcome.attempt,
                "ready" if retry else "failed",
                _encode_needs(retry.needs) if retry else None,
                outcome.job,
            ),
        )
        if retry:
            self.became_ready.append(retry)

    def succeed(self, outcome: Outcome) -> None:
        assert outcome.result
        job, first, follow_on, children = outcome.job, 0, None, []
        if outcome.spawns:
            parent, parent_chain, chain, first = self.db.execute(
                "SELECT parent, parent_chain, chain, (SELECT max(id) + 1 FROM jobs)"
                " FROM jobs WHERE id = ?",
                (job,),
            ).fetchone()
        for new, spawn in enumerate(outcome.spawns, first):
            name = storable(spawn.name)
            if spawn.follows:
                follow_on, place = new, (parent, parent_chain, chain, "waiting")
            else:
                place = (job, chain, new, "ready")
                children.append(Ready(new, name, spawn.needs))
            content = spawn.job.data, _joined(spawn.job.promises), first
            self.db.execute(_INSERT, (new, name, _encode_needs(spawn.needs), *place, *content))
        result = outcome.result.data, _joined(outcome.result.promises)
        self.db.execute(
            "UPDATE jobs SET state = 'done', payload = NULL, attempts = ?, result = ?,"
            " result_promises = ?, first_spawn = ?, follow_on = ?, unfinished = ? WHERE id = ?",
            (outcome.attempt, *result, first, follow_on, len(children), job),
        )
        self.became_ready += reversed(children)
        if not children:
            self._release_follow_on(job, 0)

    def _release_follow_on(self, job: int | None, finished_children: int) -> None:
        """Release the next follow-on, going up for as long as chains are complete."""
        query = "SELECT parent, chain, follow_on, unfinished FROM jobs WHERE id = ?"
        while job is not None:
            parent, chain, follow_on, unfinished = self.db.execute(query, (job,)).fetchone()
            if finished_children:
                self.db.execute("UPDATE jobs SET unfinished = unfinished - 1 WHERE id = ?", (job,))
            if unfinished > finished_children:
                return
            if follow_on:
                self.db.execute("UPDATE jobs SET state = 'ready' WHERE id = ?", (follow_on,))
                self.became_ready += filter(None, [self.pending_attempt(follow_on, 1)])
                return
            self.completed_chains.append(chain)
            job, finished_children = parent, 1
        database.put(self.db, "finished", True)
