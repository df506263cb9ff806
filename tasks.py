"""hotforge's tasks, and those of the repository itself."""

import os
import subprocess
import sys
from pathlib import Path

from invoke import Context

from hotforge import cli
from hotforge.cli import contract, program

ROOT = Path(__file__).resolve().parent


def _become(*args: str | Path, cwd: Path = ROOT) -> None:
    """Hand the terminal, the signals and the exit status to another Python program."""
    os.chdir(cwd)
    os.execv(sys.executable, [sys.executable, *map(str, args)])


def _passed_on() -> list[str]:
    return sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []


def _install_all_at_once(selection: list[str]) -> bool:
    """Fill the test sessions' venvs side by side, since pip keeps only one core busy."""
    from noxfile import FREE_THREADED, PYTHONS

    print("installing the sessions", file=sys.stderr)
    pythons = {*PYTHONS}.union(*FREE_THREADED.values())
    groups = [[*selection, "--python", python] for python in pythons]
    command = [sys.executable, "-m", "nox", "--install-only"]
    running = [
        subprocess.Popen([*command, *group], cwd=ROOT, stderr=subprocess.DEVNULL)
        for group in (*groups, ["--sessions", "install"])
    ]
    return {each.wait() for each in running} == {0}


@contract.task(
    {
        "session": "A nox session, such as core-3.12. Repeatable.",
        "ci": "Every test, on the oldest and the newest Python.",
        "all": "Every test, on every Python.",
    },
    ("session",),
)
def test(_: Context, session: list[str] | None = None, ci: bool = False, all: bool = False) -> None:
    """Run all but the slow tests through nox, on this Python. Arguments after -- go to pytest."""
    from noxfile import PACKAGES, ci_sessions

    arguments, python = _passed_on(), "{}.{}".format(*sys.version_info)
    if session or ci:
        chosen = ["--sessions", *(session or ci_sessions())]
    elif all:
        chosen = ["--tags", "test"]
    else:
        chosen = ["--sessions", *(f"{package}-{python}" for package in PACKAGES)]
        arguments.append("--without-slow")
    # If this fails, nox installs again, and shows why.
    if not session and (ci or all) and _install_all_at_once(chosen):
        chosen += ["--reuse-venv=yes", "--no-install"]
    _become("-m", "nox", *chosen, "--", *arguments)


@contract.task({})
def lint(_: Context) -> None:
    """Run ruff, the import rules and mypy."""
    _become("-m", "nox", "--sessions", "lint", "types")


@contract.task({"name": "A script in benchmarks/, without .py. Default: pgo."})
def bench(_: Context, name: str = "pgo") -> None:
    """Run a benchmark. Arguments after -- go to it."""
    _become(ROOT / "benchmarks" / f"{name}.py", *_passed_on(), cwd=Path.cwd())


@contract.task({})
def demo(_: Context) -> None:
    """Optimise the regex package from PyPI, and show the result."""
    train, evaluate = (f"python examples/workloads.py regex {each}" for each in ("train", "eval"))
    _become(
        *("-m", "hotforge.cli", "pgo.build", "--source", "regex", "--out", "dist"),
        *("--train", train, "--eval", evaluate, "--metric", "stdout", "--budget", "20"),
    )


@contract.task({})
def lock(_: Context) -> None:
    """Write requirements.lock anew from pyproject.toml."""
    _become("-m", "nox", "--sessions", "lock")


@contract.task({})
def reference(_: Context) -> None:
    """Write docs/reference.md anew from the tasks."""
    page = subprocess.check_output([sys.executable, ROOT / "ci/reference.py"])
    (ROOT / "docs/reference.md").write_bytes(page)


namespace = cli.namespace()
for own in (test, lint, bench, demo, lock, reference):
    namespace.add_task(own)

if __name__ == "__main__":
    program.main(namespace, "./forge")
