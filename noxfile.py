"""One session per package and Python, and the checks of the whole repository."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

import nox

ROOT = Path(__file__).resolve().parent
PYTHONS = ["3.11", "3.12", "3.13"]
PACKAGES = sorted(path.parent.name for path in ROOT.glob("packages/*/pyproject.toml"))
PROJECT: dict[str, Any] = tomllib.loads((ROOT / "pyproject.toml").read_text())
EXTRAS: dict[str, list[str]] = PROJECT["project"]["optional-dependencies"]
FOR_TESTS = {
    "jobtree": EXTRAS["dask"],
    "pgo-tools": [*EXTRAS["gcs"], *PROJECT["dependency-groups"]["emulators"]],
    "npu-build": [*EXTRAS["npu"], "setuptools"],
    "scorep-subsystem": EXTRAS["scorep"],
    "cli": EXTRAS["scorep"],
}
TORCH = "torch==2.13.0"

nox.options.download_python = "never"
nox.options.error_on_missing_interpreters = bool(os.environ.get("CI"))
nox.options.reuse_venv = "no" if os.environ.get("CI") else "yes"

# pyenv's shims answer only for the selected version, so name the real folders.
_pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"), "versions")
_folders = [str(each) for python in PYTHONS for each in _pyenv.glob(f"{python}.*/bin")]
os.environ["PATH"] = os.pathsep.join([*_folders, os.environ["PATH"]])


def install(session: nox.Session, *groups: str, also: tuple[str, ...] = ()) -> None:
    wanted = nox.project.dependency_groups(PROJECT, *groups)
    session.install("--constraint", "requirements.lock", *wanted, *also)


def with_members(package: str) -> set[str]:
    """A package and the members that it needs."""
    project = tomllib.loads((ROOT / "packages" / package / "pyproject.toml").read_text())
    needs = (each.partition("==")[0] for each in project["project"]["dependencies"])
    members = [each.removeprefix("hotforge-") for each in needs if each.startswith("hotforge-")]
    return {package}.union(*map(with_members, members))


@functools.cache
def wheelhouse() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


@functools.cache
def wheel_of(package: str) -> str:
    folder = Path(wheelhouse().name, package)
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", str(folder)]
    subprocess.run(command, cwd=ROOT / "packages" / package, check=True, capture_output=True)
    return str(next(folder.glob("*.whl")))


def install_members(session: nox.Session, package: str) -> None:
    """Real wheels with only their declared dependencies, so that an undeclared one shows."""
    # The tests' `requires` marker comes from probes.
    wheels = tuple(map(wheel_of, sorted(with_members(package) | with_members("probes"))))
    for old in Path(session.virtualenv.location).glob("lib/*/site-packages/hotforge*"):
        shutil.rmtree(old)  # pip would keep them, as their version is the same.
    install(session, "test", also=(*wheels, *FOR_TESTS.get(package, ())))


def package_session(package: str) -> None:
    @nox.session(name=package, python=PYTHONS, tags=["test"])
    def tests(session: nox.Session) -> None:
        install_members(session, package)
        if package == "npu-build" and session.python == PYTHONS[0] and os.environ.get("CI"):
            session.install(TORCH, "numpy")  # Large, and the real builds take minutes.
        pytest = ["pytest", "-q", "-n", "auto", f"packages/{package}/tests", *session.posargs]
        if package == "jobtree" and os.geteuid() == 0 and os.path.exists("/usr/sbin/slurmctld"):
            session.run("ci/with-slurm", *pytest, external=True)
        else:
            session.run(*pytest)


for name in PACKAGES:
    package_session(name)


@nox.session(name="install", tags=["test"])
def installation(session: nox.Session) -> None:
    """Run the main job outside the checkout, from a wheel and from a git URL."""
    install_members(session, "cli")
    session.run("pytest", "-q", "-n", "auto", "tests", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """ruff on all code, and the rules on imports."""
    install(session, "lint")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    sources = os.pathsep.join(map(str, ROOT.glob("packages/*/src")))
    session.run("lint-imports", "--no-cache", env={"PYTHONPATH": sources})


@nox.session
def types(session: nox.Session) -> None:
    """Strict mypy on the source."""
    install(session, "types", also=("nox", *PROJECT["project"]["dependencies"], *EXTRAS["npu"]))
    sources = [f"packages/{package}/src" for package in PACKAGES]
    session.run("mypy", *sources, "benchmarks", "examples", "noxfile.py", "tasks.py")


@nox.session(default=False)
def lock(session: nox.Session) -> None:
    """Write requirements.lock anew."""
    session.install("uv")
    groups = [f"--group={name}" for name in PROJECT["dependency-groups"]]
    session.run(
        *("uv", "pip", "compile", "--quiet", "pyproject.toml", "--all-extras", *groups),
        *("--universal", "--python-version", PYTHONS[0], "--no-header", "--no-annotate"),
        *("--output-file", "requirements.lock", *session.posargs),
    )
