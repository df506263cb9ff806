"""Runs probes concurrently, so that a crash or a hang in one does not affect the others."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable

from hotforge.core.errors import UsageError
from hotforge.probes import registry
from hotforge.probes.host import DEFAULT_TIMEOUT, Host
from hotforge.probes.result import Result, Status, Unknown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_STALL_SECONDS = 0.01
_SHUTDOWN_SECONDS = 1.5
"""A probe's tool gets this long to be stopped before the probe itself is given up."""


def probe(
    name: str, *, host: Host | None = None, launch: bool = True, timeout: float = DEFAULT_TIMEOUT
) -> Result[Any]:
    """Run one probe. With `launch`, it may start programs, such as two MPI ranks."""
    return probe_all([name], host=host, launch=launch, timeout=timeout)[name]


def probe_all(
    names: Iterable[str] | None = None,
    *,
    host: Host | None = None,
    launch: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
) -> dict[str, Result[Any]]:
    """Run the named probes, or all of them. Each gets `timeout` seconds."""
    targets = registry.select([names] if isinstance(names, str) else names)
    return _run(targets, host or Host(), launch, timeout)


def _run(
    targets: dict[str, str], host: Host, launch: bool, timeout: float
) -> dict[str, Result[Any]]:
    if not 0 < timeout < threading.TIMEOUT_MAX / 2:
        raise UsageError(f"the timeout cannot be {timeout}", "give a number of seconds above 0")
    deadline = time.monotonic() + timeout
    results: dict[str, Result[Any]] = {}

    pending = list(reversed(targets))

    def work() -> None:
        while True:
            try:
                name = pending.pop()
            except IndexError:
                return
            results[name] = _run_one(targets[name], host, deadline, launch)

    def start() -> threading.Thread:
        # A daemon, because a probe that hangs must not keep the program from ending.
        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        return thread

    # With every answer in the cache one thread is quickest, by far. When it has to wait for
    # something, each remaining probe gets a thread of its own.
    threads, done = [start()], -1
    while pending and done < len(results):
        done = len(results)
        threads[0].join(_STALL_SECONDS)
    threads += [start() for _ in list(pending)]
    for thread in threads:
        thread.join(max(deadline + _SHUTDOWN_SECONDS - time.monotonic(), 0))
    timed_out: Result[Any] = Result(
        Status.UNKNOWN, None, "the probe timed out", ("give a longer --timeout",)
    )
    return {name: results.get(name, timed_out) for name in targets}


def _run_one(target: str, host: Host, deadline: float, launch: bool) -> Result[Any]:
    view = None
    try:
        function = registry.load(target)
        view = host._for_probe(getattr(function, "version", 1), deadline, launch)
        found = function(view)
        fixes = (found.fixes,) if isinstance(found.fixes, str) else tuple(found.fixes)
        result = Result(Status(found.status), found.value, found.reason, fixes, found.evidence)
    except Unknown as why:
        result = Result(Status.UNKNOWN, None, why.args[0], why.args[1:])
    except BaseException as error:
        reason = f"the probe crashed: {type(error).__name__}: {error}"
        result = Result(Status.UNKNOWN, None, reason, (f"report this to the authors of {target}",))
    evidence = dict.fromkeys([*result.evidence, *(view._evidence if view else ())])
    return result._replace(evidence=tuple(evidence))
