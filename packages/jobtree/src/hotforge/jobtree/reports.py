"""The reports of `jobs.status` and `jobs.stats`. Reading does not disturb a leader."""

import os
import pickle
import sqlite3
from pathlib import Path
from typing import Any

from hotforge.jobtree import database
from hotforge.jobtree.failures import Failure, JobsFailed
from hotforge.jobtree.folder import Folder

STATES = ("done", "running", "ready", "waiting", "failed")

_STATS = """SELECT name, count(DISTINCT job), count(*), count(reason), sum(wall), max(wall),
    sum(cpu), max(peak) FROM attempts JOIN jobs ON id = job GROUP BY name ORDER BY sum(wall) DESC"""
_STATS_FIELDS = "name jobs attempts failures wall longest_wall cpu peak_memory"


def failures(db: sqlite3.Connection, folder: Folder) -> list[Failure]:
    rows = db.execute(
        "SELECT id, name, reason, message, traceback, log, attempt FROM jobs"
        " JOIN attempts ON job = id AND attempt = attempts WHERE state = 'failed' ORDER BY id"
    )
    return [
        Failure(
            job=job,
            name=name,
            reason=reason,
            message=message,
            traceback=traceback,
            log=Path(folder.path, log) if log else None,
            attempts=attempts,
        )
        for job, name, reason, message, traceback, log, attempts in rows
    ]


def cause(store: "str | os.PathLike[str]", failed: JobsFailed) -> BaseException:
    """Return the first failure's own exception if it is hotforge's or the OS's, else `failed`."""
    failure = failed.failures[0]
    with database.opened(Folder(store), write=False) as db:
        query = "SELECT error FROM attempts WHERE job = ? AND attempt = ?"
        (data,) = db.execute(query, (failure.job, failure.attempts)).fetchone()
    return pickle.loads(data) if data else failed


def status(store: "str | os.PathLike[str]") -> dict[str, Any]:
    folder = Folder(store)
    leader = folder.holder()
    with database.opened(folder, write=False) as db:
        running = set(database.get(db, "running") or ()) if leader else set()
        jobs = [
            {
                "id": job,
                "name": name,
                "state": "running" if state == "ready" and job in running else state,
                "parent": parent,
                "follow_on": follow_on,
                "attempts": attempts,
            }
            for job, name, state, parent, follow_on, attempts in db.execute(
                "SELECT id, name, state, parent, follow_on, attempts FROM jobs ORDER BY id"
            )
        ]
        failed, finished = failures(db, folder), database.get(db, "finished")
        messages = db.execute("SELECT job, text FROM messages ORDER BY rowid").fetchall()
    idle = "failed" if failed else "stopped"
    return {
        "store": folder.path,
        "state": "finished" if finished else "running" if leader else idle,
        "leader": leader,
        "counts": {state: sum(job["state"] == state for job in jobs) for state in STATES},
        "jobs": jobs,
        "failures": [vars(failure) for failure in failed],
        "messages": [{"job": job, "text": text} for job, text in messages],
    }


def stats(store: "str | os.PathLike[str]") -> list[dict[str, Any]]:
    """Return totals by job class, over all attempts, in seconds and bytes."""
    with database.opened(Folder(store), write=False) as db:
        return [dict(zip(_STATS_FIELDS.split(), row, strict=True)) for row in db.execute(_STATS)]
