"""What every task keeps to: results on stdout, progress on stderr, errors with a status."""

import errno
import json
import os
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import invoke

from hotforge.core.errors import MAKE_ROOM, HotforgeError, require_linux

SCHEMA = 1
JSON_HELP = "Print the result as one JSON document."


def task(
    flags: Mapping[str, str], repeatable: Sequence[str] = ()
) -> Callable[[Callable[..., None]], "invoke.Task[Any]"]:
    """`invoke.task` with long flags only. `flags` holds their help."""
    return lambda body: invoke.Task(
        body, help=dict(flags), iterable=list(repeatable), auto_shortflags=False, positional=[]
    )


class Output:
    """Prints a task's result in the form that was asked for."""

    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.document: dict[str, object] = {}
        self.text = ""

    def result(self, document: Mapping[str, object], text: str) -> None:
        self.document, self.text = dict(document), text

    def flush(self) -> None:
        if self.as_json:
            _print(json.dumps({"schema": SCHEMA, **self.document}, indent=2, default=os.fspath))
        elif self.text:
            encoding = sys.stdout.encoding or "utf-8"
            _print(self.text.encode(encoding, "backslashreplace").decode(encoding))


def _print(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:  # A reader such as `head` has had enough. Python flushes again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def running(as_json: bool, *, shows_progress: bool = True) -> Iterator[Output]:
    # invoke turns this off, which would make every run compile the late imports again.
    sys.dont_write_bytecode = bool(os.environ.get("PYTHONDONTWRITEBYTECODE"))
    from hotforge.core import progress

    output = Output(as_json)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        require_linux()
        with progress.displayed() if shows_progress else nullcontext():
            yield output
    except HotforgeError as error:
        raise _failure(output, error, error.exit_status) from None
    except OSError as error:
        raise _failure(output, _from_os(error), 1) from None
    except KeyboardInterrupt:
        stopped = HotforgeError("interrupted", "run it again; finished work is kept")
        raise _failure(output, stopped, 130) from None
    finally:
        signal.signal(signal.SIGTERM, before)
    output.flush()


def _failure(output: Output, error: HotforgeError, status: int) -> invoke.Exit:
    output.document["error"] = {"cause": error.cause, "fix": error.fix, "status": status}
    output.flush()
    return invoke.Exit(f"error: {error}", status)


def _from_os(error: OSError) -> HotforgeError:
    if error.args and isinstance(error.args[0], list):  # copytree keeps only its errors' texts.
        source, target, text = error.args[0][0]
        number = next((n for n in errno.errorcode if text.startswith(f"[Errno {n}]")), None)
        error = OSError(number, os.strerror(number) if number else text, source, None, target)
    full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    paths = " -> ".join(str(path) for path in (error.filename, error.filename2) if path)
    return HotforgeError(
        f"{paths}: {error.strerror}" if paths else str(error),
        MAKE_ROOM if full else "check that the path exists and that you may use it",
    )
