"""Runs a tool and caches its output, keyed by everything that could change it."""

import functools
import os
import re
import sys
import time
from collections.abc import Mapping, Sequence

from hotforge.core.identity import file_identity
from hotforge.probes import memo, text

PYTHON = "<python>"
ASSETS = "<assets>"
"""Placeholders for paths that differ on the machine where a recording is replayed."""

_FOLDER = os.path.join(os.path.dirname(__file__), "assets")
_LOADER = ("LD_LIBRARY_PATH", "LD_PRELOAD")
_COMPILER_WRAPPERS = ("ccache", "sccache", "distcc", "icecc")
_SHORT_SCRIPT = 2048
_CLOCK_TICK_NS = 15_000_000
_COARSE_TICK_NS = 2_000_000_000

Identity = tuple[int, ...] | None


def run(
    argv: Sequence[str],
    environ: Mapping[str, str],
    *,
    keep: str | None,
    env: Mapping[str, str | None],
    variables: Sequence[str],
    depends: Sequence[str],
    version: object,
    timeout: float,
) -> tuple[int | None, str]:
    """Return the exit status, which is None after a timeout, and the output."""
    args = [sys.executable if arg == PYTHON else arg.replace(ASSETS, _FOLDER) for arg in argv]
    # A version manager's shim picks its program by rules that no key here could follow.
    if version is None or os.path.basename(os.path.dirname(args[0])) == "shims":
        return _start(args, environ, env, keep, timeout)
    wrapped = _wrapped_programs(args[0], environ)
    paths = [args[0], *(arg for arg in args if arg.startswith(_FOLDER)), *wrapped, *depends]
    paths += ["/etc/ld.so.cache", *filter(None, environ.get(_LOADER[0], "").split(":"))]
    identities = [*map(_identity, paths)]
    read = _select(environ, [*_LOADER, *variables, *(["PATH"] if wrapped else [])])
    key = (version, args, keep, dict(env), read, paths, identities, os.geteuid(), _boot_id())
    if (output := memo.get(key)) is not None:
        return 0, output
    settled = _wait_for_clock_tick(identities)
    status, output = _start(args, environ, env, keep, timeout)
    if status == 0 and settled and identities == [*map(_identity, paths)]:
        memo.put(key, output)
    return status, output


def _start(
    args: Sequence[str],
    environ: Mapping[str, str],
    changes: Mapping[str, str | None],
    keep: str | None,
    timeout: float,
) -> tuple[int | None, str]:
    from hotforge.core import CommandError, process

    unset = _select(environ, [name for name, value in changes.items() if value is None])
    env = {name: value for name, value in environ.items() if name not in unset}
    env |= {k: v.replace(ASSETS, _FOLDER) for k, v in changes.items() if v is not None}
    try:
        finished = process.run(args, env=env | {"LC_ALL": "C"}, timeout=timeout, grace=0.5)
    except CommandError as error:
        return 126, error.cause
    if finished.timed_out:
        return None, ""
    output = "\n".join(filter(None, (finished.stdout, finished.stderr))).replace("\r\n", "\n")
    return finished.status, text.matches(keep, output) if finished.ok else output[:4000]


def _select(environ: Mapping[str, str], names: Sequence[str]) -> dict[str, str]:
    found = {name: environ[name] for name in names if name in environ}
    if starts := tuple(name[:-1] for name in names if name.endswith("*")):
        found |= {name: environ[name] for name in sorted(environ) if name.startswith(starts)}
    return found


def _identity(path: str) -> Identity:
    try:
        identity = file_identity(path)
    except (OSError, ValueError):
        return None
    if path.startswith(("/proc/", "/sys/")):  # Their times are those of the look-up.
        return (0,)
    return identity


def _wrapped_programs(program: str, environ: Mapping[str, str]) -> list[str]:
    """List the programs that a wrapper script or a compiler cache may run."""
    try:
        with open(program, "rb", buffering=0) as stream:
            start = stream.read(_SHORT_SCRIPT)
        target = os.readlink(program) if os.path.islink(program) else ""
    except OSError:
        return []
    words = []
    if os.path.basename(target) in _COMPILER_WRAPPERS:
        words = [os.path.basename(program)]
    elif start.startswith(b"#!"):
        script = start if len(start) < _SHORT_SCRIPT else start.partition(b"\n")[0]
        words = re.findall(r"[\w./+-]+", os.fsdecode(script))
    folders = [os.path.dirname(program), *filter(None, environ.get("PATH", "").split(":"))]
    paths = (os.path.join(folder, word) for word in dict.fromkeys(words) for folder in folders)
    return [path for path in dict.fromkeys(paths) if _is_program(path)]


def _is_program(path: str) -> bool:
    return os.access(path, os.X_OK) and os.path.isfile(path)


def _wait_for_clock_tick(identities: Sequence[Identity]) -> bool:
    """Make sure that a further change to these files would show in their times."""
    newest = max((identity[-1] for identity in identities if identity), default=0)
    age = time.time_ns() - newest
    if newest % 1_000_000_000 == 0:
        return age > _COARSE_TICK_NS
    if 0 <= age < _CLOCK_TICK_NS:
        time.sleep((_CLOCK_TICK_NS - age) / 1e9)
    return True


@functools.cache
def _boot_id() -> bytes:
    try:
        with open("/proc/sys/kernel/random/boot_id", "rb", buffering=0) as stream:
            return stream.read()
    except OSError:
        return b""
