"""jobTree's command line options, and the engine and limits that they ask for."""

import logging
import optparse
from contextlib import ExitStack
from typing import Any, NamedTuple

from hotforge.core.errors import suggest
from hotforge.jobtree.compat.target import UNSET, MisuseError, Rules
from hotforge.jobtree.engines import Engine, Local, Slurm

_DEFAULT_MEMORY = 2 << 30
_LOCAL = "singlemachine"
_SYSTEMS = ("singleMachine", "slurm", "gridEngine", "lsf", "pbs", "acidTest")

_log = logging.getLogger("hotforge.jobtree")


class _Option(NamedTuple):
    kind: type
    default: object
    help: str


_OPTIONS = {
    "jobTree": _Option(str, "./jobTree", "The store's folder. If it holds a tree, that goes on."),
    "batchSystem": _Option(str, "singleMachine", "singleMachine, slurm, gridEngine, lsf or pbs."),
    "maxThreads": _Option(int, 4, "The most jobs at once on a single machine."),
    "defaultMemory": _Option(int, _DEFAULT_MEMORY, "Bytes for a target that names none."),
    "defaultCpu": _Option(int, 1, "CPUs for a target that names none."),
    "maxMemory": _Option(int, UNSET, "The most bytes to ask for."),
    "maxCpus": _Option(int, UNSET, "The most CPUs to ask for. It may exceed the machine's."),
    "maxJobDuration": _Option(float, float(UNSET), "Seconds after which a target is killed."),
    "retryCount": _Option(int, 0, "How often to try a failed target again."),
    "jobTime": _Option(float, 30.0, "Seconds of short work to batch into one cluster job."),
    "maxLogFileSize": _Option(int, UNSET, "Bytes to keep of the end of each job's log."),
    "command": _Option(str, None, "For jobTreeRun: a shell line to run as the first job."),
    "bigBatchSystem": _Option(str, None, "The batch system for large targets. One runs them all."),
    "bigMemoryThreshold": _Option(int, UNSET, "A target that asks for more bytes is large."),
    "bigCpuThreshold": _Option(int, UNSET, "A target that asks for more CPUs is large."),
    "bigMaxMemory": _Option(int, UNSET, "The most bytes that a large target may ask for."),
    "bigMaxCpus": _Option(int, UNSET, "The most CPUs that a large target may ask for."),
    "stats": _Option(bool, False, "Not needed: statistics are always kept."),
    "rescueJobsFrequency": _Option(float, None, "Not needed: a lost job is noticed by itself."),
    "parasolCommand": _Option(str, "parasol", "Not needed: Parasol is not supported."),
}
_LOGGING_OPTIONS = {
    "logLevel": _Option(str, "INFO", "OFF, CRITICAL, ERROR, WARNING, INFO or DEBUG."),
    "logOff": _Option(bool, False, "As --logLevel OFF."),
    "logInfo": _Option(bool, False, "As --logLevel INFO."),
    "logDebug": _Option(bool, False, "As --logLevel DEBUG."),
    "logFile": _Option(str, None, "A file that gets the leader's log too."),
    "logRotating": _Option(bool, False, "Start --logFile anew at 1 MB, and keep one older part."),
}
_FLAGS = {"logRotating": "--rotatingLogging"}
_ESSENTIAL = ("jobTree", "batchSystem", "logLevel")


def add_to(parser: Any, *, only_logging: bool = False) -> None:
    """Add the options to a parser of optparse or argparse."""
    if not (add := getattr(parser, "add_option", getattr(parser, "add_argument", None))):
        raise MisuseError(f"{parser!r} is no parser", "give one of optparse or argparse")
    for name, option in (_LOGGING_OPTIONS if only_logging else _OPTIONS | _LOGGING_OPTIONS).items():
        kind = {"action": "store_true"} if option.kind is bool else {"type": option.kind}
        flag = _FLAGS.get(name, f"--{name}")
        add(flag, dest=name, default=option.default, help=option.help, **kind)


def checked(options: Any) -> Any:
    """Return a copy with every option, in its own type: scripts often assign strings."""
    if absent := [name for name in _ESSENTIAL if not hasattr(options, name)]:
        raise MisuseError(
            f"the options did not come through addJobTreeOptions: they lack {absent[0]}",
            "call Stack.addJobTreeOptions(parser) before parsing, or Stack.getDefaultOptions()",
        )
    values: dict[str, Any] = {}
    for name, option in (_OPTIONS | _LOGGING_OPTIONS).items():
        given = getattr(options, name, None)
        kind = float if name == "defaultCpu" else option.kind
        try:
            values[name] = option.default if given in (None, "") else kind(given)
        except (TypeError, ValueError):
            raise MisuseError(f"--{name} cannot be {given!r}", "give a number") from None
    if values["maxLogFileSize"] < 0:
        raise MisuseError("--maxLogFileSize cannot be negative", "give a count of bytes")
    return optparse.Values(values)


def note_needless(options: Any) -> None:
    """Say which of the given options have no effect, and why."""
    for name in ("rescueJobsFrequency", "parasolCommand"):
        if getattr(options, name) != _OPTIONS[name].default:
            _log.info("--%s has no effect. %s", name, _OPTIONS[name].help)
    if "acidtest" in map(_plain, (options.batchSystem, options.bigBatchSystem or "")):
        _log.info("acidTest runs as singleMachine, and kills no job")
    if options.bigBatchSystem:
        _log.info("one batch system runs small and large targets alike: %s", _system(options))


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


def _system(options: Any) -> str:
    """Of the two batch systems, the first that is a cluster. It batches small targets."""
    names = [name for name in (options.batchSystem, options.bigBatchSystem) if name]
    for name in names:
        if _plain(name) not in map(_plain, _SYSTEMS):
            raise MisuseError(f"there is no batch system {name!r}", suggest(name, _SYSTEMS))
    return next((name for name in map(_plain, names) if name not in (_LOCAL, "acidtest")), _LOCAL)


def engine(options: Any, stack: ExitStack) -> Engine:
    system = _system(options)
    if system == "slurm":
        return Slurm(batch_seconds=options.jobTime or 1e-6)
    if system != _LOCAL:
        from hotforge.jobtree import jobqueue

        name = "sge" if system == "gridengine" else system
        return stack.enter_context(jobqueue.pool(name, max_cpus=options.maxCpus))
    cpus, memory = options.maxCpus, options.maxMemory
    if options.bigBatchSystem:
        cpus, memory = cpus + options.bigMaxCpus, memory + options.bigMaxMemory
    return Local(
        workers=options.maxThreads,
        cpus=cpus,
        memory=memory if memory < UNSET else None,
        oversubscribe=True,
    )


def rules(options: Any) -> Rules:
    memory = options.defaultMemory
    if memory == _DEFAULT_MEMORY:  # Nobody asked for it, so it must not hold a target back.
        memory = min(memory, options.maxMemory) if _system(options) == "slurm" else 0
    found = Rules(
        memory=memory,
        cpu=options.defaultCpu,
        max_memory=options.maxMemory,
        max_cpu=options.maxCpus,
        max_time=options.maxJobDuration if options.maxJobDuration < UNSET else None,
    )
    if not options.bigBatchSystem:
        return found
    return found._replace(
        big_memory_threshold=options.bigMemoryThreshold,
        big_cpu_threshold=options.bigCpuThreshold,
        big_max_memory=options.bigMaxMemory,
        big_max_cpu=options.bigMaxCpus,
    )
