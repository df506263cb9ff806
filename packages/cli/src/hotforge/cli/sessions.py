"""Ready nox sessions, for a noxfile.py that runs with hotforge installed beside nox.

Each function registers a session. Arguments after `--` on nox's command line reach the task.
"""

import sys
from collections.abc import Sequence

import nox

__all__ = ["doctor", "npu_wheel", "pgo_wheel"]


def _task(session: nox.Session, *args: str) -> None:
    command = [sys.executable, "-m", "hotforge.cli", *args, *session.posargs]
    session.run(*command, external=True)


def pgo_wheel(*flags: str, python: Sequence[str] | None = None, name: str = "pgo") -> None:
    """`pgo.build` with these flags and the project's settings, once for each Python."""

    @nox.session(name=name, python=python)
    def build(session: nox.Session) -> None:
        """Build a wheel with a profile."""
        _task(session, "pgo.build", *flags, "--python", f"{session.bin}/python")


def npu_wheel(*flags: str, name: str = "npu") -> None:
    """`npu.wheel` with these flags, for the torch that is installed beside hotforge."""

    @nox.session(name=name, python=False)
    def build(session: nox.Session) -> None:
        """Build the NPU back end's wheel."""
        _task(session, "npu.wheel", *flags)


def doctor(require: str, *, name: str = "doctor") -> None:
    """Fails unless the machine meets `require`, such as "gcc>=12,cpus>=2"."""

    @nox.session(name=name, python=False)
    def check(session: nox.Session) -> None:
        """Check that this machine has what the project needs."""
        _task(session, "doctor", "--require", require)
