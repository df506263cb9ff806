"""The process in which jobs run. A supervisor forks it and watches it."""

import logging
import os
import pickle
import resource
import sys
import threading
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, NoReturn

from hotforge.core.errors import HotforgeError
from hotforge.jobtree import main_module
from hotforge.jobtree.context import Context
from hotforge.jobtree.pickling import Codec
from hotforge.jobtree.protocol import Channel, Note, Order, Outcome, Problem, Setup

_DISPLAY_FIELDS = ("stage", "status")
_MAX_TEXT = 1 << 16
_NOTICEABLE_KIB = 4096


class Report(NamedTuple):
    outcome: Outcome
    imported: Sequence[str] | None
    """The modules that unpacking the job took. None if that failed."""


class Runner(logging.Handler):
    """Runs jobs. As a log handler, it forwards hotforge's records to the leader."""

    def __init__(self, channel: Channel, setup: Setup, codec: Codec) -> None:
        super().__init__()
        self.channel, self.setup, self.codec = channel, setup, codec
        self.pid, self.sending = os.getpid(), threading.Lock()

    def notify(self, item: Note | Report) -> None:
        if os.getpid() == self.pid:  # A process that the job forked would garble the pipe.
            with self.sending:
                self.channel.send(item)

    def emit(self, record: logging.LogRecord) -> None:
        extra = {key: str(text) for key, text in vars(record).items() if key in _DISPLAY_FIELDS}
        self.notify(Note(record.levelno, record.getMessage(), extra))

    def serve(self) -> NoReturn:
        log = logging.getLogger("hotforge")
        log.handlers, log.propagate = [self], False
        log.setLevel(logging.DEBUG)
        if self.setup.logs.level is not None:
            logging.basicConfig(format="%(message)s")
            logging.getLogger().setLevel(self.setup.logs.level)
        _reseed()
        while request := self.channel.receive():
            report = self.attempt(*request)
            for stream in (sys.stdout, sys.stderr):
                with suppress(Exception):
                    stream.flush()
            self.notify(report)
            if not self.setup.reuse or os.getpid() != self.pid:
                break
        os._exit(0)

    def attempt(self, order: Order, local: str) -> Report:
        context = Context(order, self.setup.store, local, self.codec.pack, self.notify)
        imported, known = None, len(sys.modules)
        started, before = time.perf_counter(), _usage()
        try:
            os.chdir(self.setup.cwd)
            self.codec.load_definitions()
            job = self.codec.unpack(order.payload, order.base, order.values)
            main_module.install(self.codec, self.setup.store)
            imported = list(sys.modules)[known:] if len(sys.modules) > known else []
            result = self.codec.pack(job.run(context), context)
            outcome = Outcome(order.job, order.attempt, result, context._spawns)
        except BaseException as error:
            outcome = Outcome(order.job, order.attempt, problem=_describe(error))
        wall, (cpu, own_peak, children_peak) = time.perf_counter() - started, _usage()
        if self.setup.reuse and own_peak > before[1] + _NOTICEABLE_KIB:
            with suppress(OSError), open("/proc/self/clear_refs", "w") as stream:
                stream.write("5")  # Resets the peak, which is this job's and not the next one's.
        peak = max(own_peak, children_peak if children_peak > before[2] else 0) * 1024
        return Report(outcome._replace(wall=wall, cpu=cpu - before[0], peak=peak), imported)


def _usage() -> tuple[float, int, int]:
    own, children = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return own[0] + own[1] + children[0] + children[1], own.ru_maxrss, children.ru_maxrss


def _reseed() -> None:
    """Reseed numpy and torch, or forked jobs would draw the same numbers."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


def _describe(error: BaseException) -> Problem:
    frames = error.__traceback__.tb_next if error.__traceback__ else None
    text = "".join(traceback.format_exception(type(error), error, frames))
    summary = traceback.TracebackException(type(error), error, None)
    summary.__notes__ = None  # They would come last. The traceback has them.
    message = [*summary.format_exception_only()][-1].strip()
    saved = b""
    if isinstance(error, HotforgeError | OSError):
        message = str(error)
        with suppress(Exception):
            pickle.loads(data := pickle.dumps(error))
            saved = data
    reason = "memory" if isinstance(error, MemoryError) else "error"
    return Problem(reason, message[:_MAX_TEXT], text[-_MAX_TEXT:], saved)
