"""jobTree's `Stack`, and its options."""

import logging
import optparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hotforge import jobtree, probes
from hotforge.core.errors import suggest
from hotforge.jobtree.compat.target import UNSET, MisuseError, Rules, Target, TargetJob, state_of

_DEFAULT_MEMORY = 2 << 30
_OPTIONS: dict[str, tuple[object, str]] = {
    "jobTree": ("./jobTree", "The store's folder. If it holds a tree, that one goes on."),
    "batchSystem": ("singleMachine", "singleMachine or slurm."),
    "maxThreads": (4, "The most jobs at once on a single machine."),
    "defaultMemory": (_DEFAULT_MEMORY, "Bytes for a target that names none."),
    "defaultCpu": (1, "CPUs for a target that names none."),
    "maxMemory": (UNSET, "The most bytes that a target may ask for."),
    "maxCpus": (UNSET, "The most CPUs that a target may ask for."),
    "maxJobDuration": (float(UNSET), "Seconds after which a target is killed."),
    "retryCount": (0, "How often to try a failed target again."),
    "jobTime": (30.0, "Seconds of short work to batch into one cluster job."),
    "stats": (False, "Accepted: statistics are always kept, for jobs.stats."),
    "logLevel": ("INFO", "OFF, CRITICAL, ERROR, WARNING, INFO or DEBUG."),
}
_LEVELS = ("OFF", "CRITICAL", "ERROR", "WARNING", "WARN", "INFO", "DEBUG")


class Stack:
    def __init__(self, target: Target) -> None:
        state_of(target)
        self.target = target

    @staticmethod
    def getDefaultOptions() -> Any:
        parser = optparse.OptionParser()
        Stack.addJobTreeOptions(parser)
        return parser.parse_args([])[0]

    @staticmethod
    def addJobTreeOptions(parser: Any) -> None:
        if not (add := getattr(parser, "add_option", getattr(parser, "add_argument", None))):
            raise MisuseError(f"{parser!r} is no parser", "give one of optparse or argparse")
        for name, (default, text) in _OPTIONS.items():
            kind = {"action": "store_true"} if default is False else {"type": type(default)}
            add(f"--{name}", dest=name, default=default, help=text, **kind)
        for level in ("Off", "Info", "Debug"):
            chosen = {"action": "store_const", "const": level.upper(), "default": "INFO"}
            add(f"--log{level}", dest="logLevel", help=f"As --logLevel {level.upper()}.", **chosen)

    def getMemory(self, defaultMemory: int = UNSET) -> int:
        return defaultMemory if self.target.getMemory() == UNSET else self.target.getMemory()

    def getCpu(self, defaultCpu: float = UNSET) -> float:
        return defaultCpu if self.target.getCpu() == UNSET else self.target.getCpu()

    def startJobTree(self, options: Any) -> int:
        """Create the store or resume it. Returns the number of failed jobs."""
        if absent := [name for name in _OPTIONS if not hasattr(options, name)]:
            raise MisuseError(
                f"the options did not come through addJobTreeOptions: they lack {absent[0]}",
                "call Stack.addJobTreeOptions(parser) before parsing, or Stack.getDefaultOptions()",
            )
        engine = _engine(options)
        memory = int(options.defaultMemory)
        if memory == _DEFAULT_MEMORY:  # Nobody asked for it, so it must not rule a machine out.
            here = probes.probe("memory").value if isinstance(engine, jobtree.Local) else None
            memory = min(memory, int(options.maxMemory), here or memory)
        longest = float(options.maxJobDuration)
        rules = Rules(
            memory=memory,
            cpu=float(options.defaultCpu),
            max_memory=int(options.maxMemory),
            max_cpu=int(options.maxCpus),
            max_time=longest if longest < UNSET else None,
        )
        job, retries = TargetJob(self.target, rules), int(options.retryCount)
        with _logging(str(options.logLevel or "INFO").upper()) as log:
            try:
                jobtree.run(job, options.jobTree or "./jobTree", engine=engine, retries=retries)
            except jobtree.JobsFailed as failed:
                for failure in failed.failures:
                    log.error("%s\n%s", failure, failure.traceback)
                return len(failed.failures)
        return 0


def _engine(options: Any) -> jobtree.Local | jobtree.Slurm:
    if options.batchSystem in ("singleMachine", "single_machine"):
        return jobtree.Local(workers=int(options.maxThreads))
    if options.batchSystem == "slurm":
        return jobtree.Slurm(batch_seconds=float(options.jobTime) or 1e-6)
    fix = suggest(options.batchSystem, ["singleMachine", "slurm"])
    raise MisuseError(f"there is no batch system {options.batchSystem!r}", fix)


@contextmanager
def _logging(level: str) -> Iterator[logging.Logger]:
    if level not in _LEVELS:
        raise MisuseError(f"there is no log level {level!r}", suggest(level, _LEVELS))
    log, handler = logging.getLogger("hotforge.jobtree"), logging.StreamHandler(sys.stderr)
    before = log.level
    log.setLevel(logging.CRITICAL + 1 if level == "OFF" else level)
    if not log.hasHandlers():
        log.addHandler(handler)
    try:
        yield log
    finally:
        log.removeHandler(handler)
        log.setLevel(before)
