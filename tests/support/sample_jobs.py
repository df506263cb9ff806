"""Jobs for the tests of job trees. `python sample_jobs.py EXPRESSION` leads one."""

import fcntl
import os
import subprocess
import sys
import time
from pathlib import Path

from hotforge import jobtree
from hotforge.jobtree import Function


def value(job, result):
    return result


def add(job, parts):
    return sum(parts)


def fan(job, *children):
    return job.set_follow_on(Function(value, [job.add_child(child) for child in children]))


def count_leaves(job, depth):
    if not depth:
        return 1
    halves = [job.add_child(Function(count_leaves, depth - 1)) for _ in range(2)]
    return job.set_follow_on(Function(add, halves))


def chain(job, left):
    return job.set_follow_on(Function(chain, left - 1)) if left else "end"


def note(name, text=""):
    with open(name, "a") as stream:
        stream.write(f"{text}\n")


def once(job, name, result=None):
    note(name, os.getpid())
    return result


def needs_file(job, name):
    print("looking for", name)
    job.message(f"attempt {job.attempt}")
    return Path(name).read_text()


def hang(job, name="pid", until="go"):
    """Leaves the id of a grandchild that ignores SIGTERM."""
    note(f"{name}.starts")
    line = f"trap '' TERM; echo $$ > {name}; until [ -e {until} ]; do sleep 0.05; done"
    subprocess.run(["sh", "-c", line], check=True)
    return "released"


def hog(job, megabytes):
    data = b"x" * (megabytes << 20)
    time.sleep(0.6)
    return len(data), job.memory


def alone(job, name, seconds=0.1):
    """Fails if another job of that name is running."""
    with open(name, "a") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(seconds)


def audited(job, name, depth):
    """A node of a binary tree that logs each start, and each overlap with itself."""
    with open(f"audit/{name}", "a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            note("overlaps", name)
        note("starts", job._order.job)
        subprocess.run(["sleep", "0.01"], pass_fds=[lock.fileno()], check=True)
    if not depth:
        return int(name, 2)
    halves = [job.add_child(Function(audited, name + bit, depth - 1)) for bit in "01"]
    return job.set_follow_on(Function(add, halves))


def bulky(job, left):
    return job.set_follow_on(Function(bulky_step, left, os.urandom(100_000))) if left else "end"


def bulky_step(job, left, _):
    job.add_child(Function(value, os.urandom(100_000)))
    return bulky(job, left - 1)


def lead(store, job, engine="None", **options):
    """A leader in a process of its own."""
    expression = f"jobtree.run({job}, {str(store)!r}, engine={engine})"
    return subprocess.Popen([sys.executable, __file__, expression], text=True, **options)


if __name__ == "__main__":
    import signal

    import sample_jobs

    signal.signal(signal.SIGINT, signal.default_int_handler)
    print(eval(sys.argv[1], vars(sample_jobs) | vars(jobtree)))
