"""Workers on this machine."""

import math
import os
import select
import subprocess
from collections.abc import Collection
from contextlib import suppress

from hotforge import probes
from hotforge.jobtree import worker
from hotforge.jobtree.drivers.base import Capacity, Event
from hotforge.jobtree.engines import Local
from hotforge.jobtree.protocol import Channel, Needs, Note, Order, Outcome, Problem, Setup
from hotforge.jobtree.ready_queue import Queue

_pipes: set[Channel] = set()


def _forget_pipes() -> None:
    """Close the pipes in a forked process, since workers detect the leader's death by them."""
    while _pipes:
        _pipes.pop().close()


os.register_at_fork(after_in_child=_forget_pipes)


class _Worker:
    """A worker process. It is not forked, since the leader may be large and have threads."""

    def __init__(self, setup: Setup, lock: int) -> None:
        self.channel, theirs = Channel.pair()
        _pipes.add(self.channel)
        passed = (theirs.reader, theirs.writer, lock)
        self.process = subprocess.Popen(
            worker.command("serve", *passed),
            pass_fds=passed,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
        theirs.close()
        self.send(setup)

    def send(self, item: object) -> None:
        with suppress(BrokenPipeError):  # Its end of file follows, and is dealt with there.
            self.channel.send(item)

    def disconnect(self) -> None:
        _pipes.discard(self.channel)
        self.channel.close()


class LocalDriver:
    sends_notes = True

    def __init__(self, engine: Local, setup: Setup, lock: int) -> None:
        self.setup, self.lock = setup._replace(reuse=engine.reuse_workers), lock
        self.commit_delay = 0.03 if engine.reuse_workers else 0.0
        self.capacity = _capacity(engine)
        self.limit = engine.workers or math.inf
        self.workers: dict[int, _Worker] = {}
        self.orders: dict[_Worker, Order] = {}
        self.poll = select.poll()

    def rejection(self, needs: Needs) -> str | None:
        return self.capacity.rejection(needs, "this machine's share")

    def max_memory(self, needs: Needs) -> float:
        return self.capacity.memory

    def running(self) -> Collection[int]:
        return [order.job for order in self.orders.values()]

    def start(self, queue: Queue) -> None:
        while queue and len(self.orders) < self.limit:
            if not (order := queue.take(self.capacity.minus(self.orders.values()).holds)):
                return
            idle = next((each for each in self.workers.values() if each not in self.orders), None)
            if not idle:
                idle = _Worker(self.setup, self.lock)
                self.workers[idle.channel.reader] = idle
                self.poll.register(idle.channel.reader, select.POLLIN)
            self.orders[idle] = order
            idle.send(order)

    def wait(self, timeout: float) -> list[Event]:
        events: list[Event] = []
        for fd, _ in self.poll.poll(timeout * 1000):
            sender = self.workers[fd]
            item = sender.channel.receive()
            order = None if isinstance(item, Note) else self.orders.pop(sender, None)
            if item is None:
                self.poll.unregister(fd)
                self.workers.pop(fd).disconnect()
                problem = Problem("lost", f"its worker ended with status {sender.process.wait()}")
                item = order and Outcome(order.job, order.attempt, problem=problem)
            if item:
                events.append(item)
        return events

    def committed(self) -> None:
        pass

    def disown(self) -> None:
        pass

    def close(self) -> None:
        for each in self.workers.values():
            each.disconnect()
        for each in self.workers.values():
            each.process.wait()


def _capacity(engine: Local) -> Capacity:
    granted = probes.probe_all(["cpus", "memory"])
    machine = Capacity(granted["cpus"].value or 1, granted["memory"].value or math.inf)
    asked = Capacity(engine.cpus or machine.cpus, engine.memory or machine.memory)
    if engine.oversubscribe:
        return asked
    return Capacity(min(asked.cpus, machine.cpus), min(asked.memory, machine.memory))
