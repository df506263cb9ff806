"""What the tests of several packages share."""

import os
import shlex
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest

from hotforge.core import lifeline

PROJECTS = Path(__file__).parent / "projects"


def project(folder="tiny-src", backend="bare"):
    """The `tiny` extension, with the build files of one back end."""
    for part in ("tiny", backend):
        shutil.copytree(PROJECTS / part, folder, dirs_exist_ok=True)
    return Path(folder).resolve()


def program(system, folder="counter"):
    """The `counter` program, with the build files of one system."""
    for part in ("counter", f"counter-{system}"):
        shutil.copytree(PROJECTS / part, folder, dirs_exist_ok=True)
    return Path(folder).resolve()


def churn(folder="churn"):
    """A program whose time is in malloc and in a shared library of its own."""
    return Path(shutil.copytree(PROJECTS / "churn", folder)).resolve()


def write(folder, **files):
    """A project from its files' texts. In a name, __ stands for / and _ for the last dot."""
    for name, text in files.items():
        path = Path(folder, ".".join(name.replace("__", "/").rsplit("_", 1)))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return Path(folder).resolve()


def output(*argv, **options):
    return subprocess.check_output(argv, text=True, **options).strip()


def python(code):
    return "python -c " + shlex.quote(f"import os, tiny\n{code}")


TRAIN = python("tiny.left(100000)")
# Untimed, so that no verdict depends on the machine's load. -DMARK=2 makes a build "faster".
EVAL = python("print(1 / tiny.mark())")
IF_TIMED = "grep -q 'TracerPid:.[1-9]' /proc/self/status ||"
"""What follows runs only in a race or a comparison, since every other run is traced."""
COUNT_TRAININGS = 'test -z "$HOTFORGE_TRAINING_EVENTS" || echo >> trainings'
"""Adds a line to a file when it runs on an instrumented build."""


def with_proof(compiler="gcc"):
    """Settings for the tiny project whose check passes only where the profile has taken effect.

    With a profile, gcc puts the function that never ran last, and clang puts it first.
    """
    train = TRAIN if compiler == "gcc" else python("tiny.right(100000)")
    return {
        "compiler": compiler,
        "train": train,
        "check": python("assert tiny.cold_one() == 'right'"),
    }


def lacking(what):
    """For what no probe covers. CI must have it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def script(path, body):
    path = Path(path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def rig_gcc(monkeypatch, body):
    """Run shell lines before each compilation by gcc, whose arguments they may change.

    A script in gcc's own place would not do, since hotforge repeats the call that it makes.
    """
    real = output("gcc", "-print-prog-name=cc1")
    path = script("rigged/cc1", f'{body}\nexec {real} "$@"')
    monkeypatch.setenv("COMPILER_PATH", str(path.parent))


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def git(folder, *args):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *identity, *args], cwd=folder, check=True, capture_output=True)


def commit_all(folder):
    for args in (["init"], ["add", "-A"], ["commit", "-m", "Add everything"]):
        git(folder, *args)


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return result


def pid_in(path):
    path = Path(path)
    return int(eventually(lambda: path.exists() and path.read_text().strip()))


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def processes_in(folder):
    """The others whose working directory or arguments lie in that folder."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            words = os.fsencode(os.readlink(entry / "cwd")) + (entry / "cmdline").read_bytes()
        except OSError:
            continue
        is_own = int(entry.name) == os.getpid() or os.fsencode(lifeline._WATCHER) in words
        if os.fsencode(folder) in words and not is_own:
            found.append(words)
    return found


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def mark_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall("site")
    code = "import tiny; print(tiny.mark(), tiny.cold_one())"
    return subprocess.check_output([sys.executable, "-c", code], cwd="site", text=True).strip()


def has_huge_pages_on_request():
    path = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    return path.exists() and "[madvise]" in path.read_text()


def require_programs(*names):
    for name in names:
        if not shutil.which(name):
            lacking(name)


def status(*argv):
    return subprocess.run(argv, capture_output=True).returncode if shutil.which(argv[0]) else 127
