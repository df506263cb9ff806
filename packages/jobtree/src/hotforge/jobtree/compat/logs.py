"""The leader's log, as jobTree's options set it up."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from hotforge.core.errors import suggest
from hotforge.jobtree.compat.target import MisuseError

OFF = logging.CRITICAL + 1

_LEVELS = ("OFF", "CRITICAL", "ERROR", "WARNING", "WARN", "INFO", "DEBUG")
_ROTATE_AT_BYTES = 1_000_000


def level_of(options: Any) -> int:
    switches = {"OFF": options.logOff, "INFO": options.logInfo, "DEBUG": options.logDebug}
    name = next((name for name, is_on in switches.items() if is_on), options.logLevel.upper())
    if name not in _LEVELS:
        raise MisuseError(f"there is no log level {name!r}", suggest(name, _LEVELS))
    return OFF if name == "OFF" else logging.getLevelNamesMapping()[name]


@contextmanager
def configured(options: Any) -> Iterator[None]:
    """Send the log to stderr and to `--logFile`, unless the script already does."""
    level, root = level_of(options), logging.getLogger()
    own, messages = map(logging.getLogger, ("hotforge.jobtree", "hotforge.jobtree.messages"))
    with ExitStack() as stack:
        for log, wanted in ((own, level), (messages, OFF if level == OFF else logging.INFO)):
            stack.callback(log.setLevel, log.level)
            log.setLevel(wanted)
        messages.addFilter(_word_as_jobtree_does)
        stack.callback(messages.removeFilter, _word_as_jobtree_does)
        if not own.hasHandlers():
            own.addHandler(terminal := logging.StreamHandler(sys.stderr))
            stack.callback(own.removeHandler, terminal)
        written = {getattr(handler, "baseFilename", None) for handler in root.handlers}
        if options.logFile and os.path.abspath(options.logFile) not in written:
            own.addHandler(file := _file_handler(options.logFile, options.logRotating))
            stack.callback(file.close)
            stack.callback(own.removeHandler, file)
        yield


def _word_as_jobtree_does(record: logging.LogRecord) -> bool:
    """Scripts search the log for these lines, which show at every level."""
    record.msg = f"Got message from job at time: {time.time()} : {record.getMessage()}"
    record.args, record.levelno, record.levelname = (), logging.CRITICAL, "CRITICAL"
    return True


def _file_handler(path: str, rotates: bool) -> logging.Handler:
    from logging.handlers import RotatingFileHandler

    try:
        return RotatingFileHandler(
            path,
            maxBytes=_ROTATE_AT_BYTES if rotates else 0,
            backupCount=1,
            encoding="utf-8",
            errors="backslashreplace",
        )
    except OSError as error:
        raise MisuseError(f"cannot write {path}: {error.strerror}", "correct --logFile") from None
