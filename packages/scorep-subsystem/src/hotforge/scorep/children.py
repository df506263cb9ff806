"""Follows a measured process into its children, or says that it cannot.

A forked child goes on with the measurement that it inherits. A Python that is started anew finds
startup/sitecustomize.py on `PYTHONPATH`, which joins the run that `VARIABLE` names.
"""

from __future__ import annotations

import _posixsubprocess
import _thread
import os
import sys

from hotforge.scorep import endings, messages, running, spool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from hotforge.scorep.measurement import Measurement

VARIABLE = "HOTFORGE_SCOREP_PARENT"
"""The rank's folder in the spool. Empty under Score-P, where a child only gets `import scorep`."""

_STARTUP = os.path.join(os.path.dirname(__file__), "startup")
_NOT_BY_SCOREP = (
    "Score-P cannot follow child processes, so they are not in the result; "
    "the built-in recorder (--builtin) can"
)


def _skips_startup(arguments: Sequence[str]) -> bool:
    """Whether a Python's command line has -E, -I or -S, with which it runs no sitecustomize."""
    words = iter(arguments[1:])
    for word in words:
        if not word.startswith("-") or word in ("-", "--"):
            break
        for position, letter in enumerate("" if word.startswith("--") else word[1:], 2):
            if letter in "EIS":
                return True
            if letter in "cm":
                return False
            if letter in "WX":
                if position == len(word):
                    next(words, None)
                break
    return False


def _is_python(program: str) -> bool:
    name = program.rpartition("/")[2]
    return program == sys.executable or name.rstrip("0123456789.dt") == "python"


class Children:
    def __init__(self, measurement: Measurement) -> None:
        self._measurement = measurement
        self._launching: set[int] = set()
        os.register_at_fork(after_in_parent=self._after_fork, after_in_child=self._in_forked_child)
        if measurement.settings.follow_children:
            os.environ.update(self._variables(os.environ.get("PYTHONPATH", "")))
            self._wrap_fork_exec()
            self._wrap_posix_spawn("posix_spawn")
            self._wrap_posix_spawn("posix_spawnp")
            self._wrap_system()

    def _variables(self, python_path: str) -> dict[str, str]:
        if _STARTUP not in python_path.split(":"):
            python_path = f"{_STARTUP}:{python_path}" if python_path else _STARTUP
        return {VARIABLE: self._measurement.rank_folder or "", "PYTHONPATH": python_path}

    def _after_fork(self) -> None:
        measurement = self._measurement
        is_launch = _thread.get_ident() in self._launching
        if measurement.settings.follow_children and not measurement.rank_folder and not is_launch:
            messages.warn_once(_NOT_BY_SCOREP)

    def _in_forked_child(self) -> None:
        measurement, running.measurement = running.measurement, None
        is_launch = _thread.get_ident() in self._launching  # Only a preexec_fn runs before exec.
        if not measurement or not measurement.rank_folder or is_launch:
            return
        if measurement.settings.follow_children:
            try:
                measurement.native.unrecorded(measurement.open_spool, spool.CHILD)
            except FileNotFoundError:  # The run has ended.
                return
            except OSError as error:
                messages.warn_once(f"the child process {os.getpid()} is not measured: {error}")
                return
            running.measurement = measurement

    def _launch_environment(
        self, argv: Sequence[Any], env: Mapping[Any, Any] | None
    ) -> dict[str, str] | None:
        """Warn of a Python that will not be measured. Return its environment if it must change."""
        words = [os.fsdecode(word) for word in argv]
        if not running.measurement or not words:
            return None
        if not self._measurement.rank_folder:
            if any(_is_python(part.strip("'\"")) for word in words for part in word.split()):
                messages.warn_once(_NOT_BY_SCOREP)
        elif _is_python(words[0]) and _skips_startup(words):
            messages.warn_once("a child Python that is started with -E, -I or -S is not measured")
        if not _is_python(words[0]):
            return None
        given = os.environ if env is None else env
        decoded = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
        wanted = decoded | self._variables(decoded.get("PYTHONPATH", ""))
        return None if wanted == decoded else wanted

    def _wrap_fork_exec(self) -> None:
        """Both subprocess and multiprocessing start programs with this."""
        fork_exec: Any = _posixsubprocess.fork_exec
        env_position = 5

        def with_environment(*args: Any) -> list[Any]:
            changed, entries = list(args), args[env_position]
            env = None if entries is None else dict(each.split(b"=", 1) for each in entries)
            if wanted := self._launch_environment(args[0] or (), env):
                changed[env_position] = [os.fsencode(f"{k}={v}") for k, v in wanted.items()]
            return changed

        def launch(*args: Any) -> Any:
            self._launching.add(_thread.get_ident())
            try:
                return fork_exec(*self._measurement.native.unrecorded(with_environment, *args))
            finally:
                self._launching.discard(_thread.get_ident())

        endings.replace(_posixsubprocess, "fork_exec", launch)
        if "subprocess" in sys.modules:
            vars(sys.modules["subprocess"])["_fork_exec"] = launch

    def _wrap_posix_spawn(self, name: str) -> None:
        spawn = getattr(os, name)

        def launch(path: Any, argv: Any, env: Any, /, **kwargs: Any) -> Any:
            wanted = self._measurement.native.unrecorded(self._launch_environment, argv, env)
            return spawn(path, argv, wanted or env, **kwargs)

        endings.replace(os, name, launch)

    def _wrap_system(self) -> None:
        if self._measurement.rank_folder:  # The shell passes the variables on.
            return
        system = os.system

        def launch(command: Any) -> int:
            self._measurement.native.unrecorded(self._launch_environment, ["sh", command], None)
            return system(command)

        endings.replace(os, "system", launch)
