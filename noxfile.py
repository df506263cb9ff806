"""One session per package and Python, and the checks of the whole repository."""

import functools
import glob
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

import nox

ROOT = Path(__file__).resolve().parent
PYTHONS = ["3.11", "3.12", "3.13", "3.14"]
FREE_THREADED = {"scorep-subsystem": ["3.14t"]}
PACKAGES = sorted(path.parent.name for path in ROOT.glob("packages/*/pyproject.toml"))
PROJECT: dict[str, Any] = tomllib.loads((ROOT / "pyproject.toml").read_text())
EXTRAS: dict[str, list[str]] = PROJECT["project"]["optional-dependencies"]
TORCH = "torch==2.13.0"

nox.options.download_python = "never"
nox.options.error_on_missing_interpreters = bool(os.environ.get("CI"))
nox.options.reuse_venv = "no" if os.environ.get("CI") else "yes"

# pyenv's shims answer only for the selected version, so name the real folders.
_pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"), "versions")
_found = (each for python in PYTHONS for each in glob.glob(f"{python}.*/bin", root_dir=_pyenv))
_folders = [str(_pyenv / each) for each in _found]  # Path.glob fails on another user's pyenv.
os.environ["PATH"] = os.pathsep.join([*_folders, os.environ["PATH"]])


def install(session: nox.Session, *groups: str, also: tuple[str, ...] = ()) -> None:
    wanted = nox.project.dependency_groups(PROJECT, *groups)
    session.install("--constraint", "requirements.lock", *wanted, *also)


def member(package: str) -> dict[str, Any]:
    return tomllib.loads((ROOT / "packages" / package / "pyproject.toml").read_text())


def members_for(requirements: list[str]) -> set[str]:
    """The members among these, and those that they need."""
    names = (each.partition("==")[0] for each in requirements)
    found = {each.removeprefix("hotforge-") for each in names if each.startswith("hotforge-")}
    return found.union(*(members_for(member(each)["project"]["dependencies"]) for each in found))


@functools.cache
def wheelhouse() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


@functools.cache
def wheel_of(package: str) -> str:
    folder = Path(wheelhouse().name, package)
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", str(folder)]
    subprocess.run(command, cwd=ROOT / "packages" / package, check=True, capture_output=True)
    return str(next(folder.glob("*.whl")))


def install_members(session: nox.Session, package: str, *also: str) -> None:
    """Real wheels with only what the package declares, so that an undeclared dependency shows."""
    wanted = [f"hotforge-{package}", *member(package).get("dependency-groups", {}).get("test", ())]
    wheels = map(wheel_of, sorted(members_for(wanted)))
    if old := [*Path(session.virtualenv.location).glob("lib/*/site-packages/hotforge*")]:
        # pip would keep them, as their version is the same.
        session.run_install("rm", "-r", *old, external=True, log=False)
    others = (each for each in wanted if not each.startswith("hotforge-"))
    install(session, "test", also=(*wheels, *others, *also))


def pytest(session: nox.Session, *args: str, slurm: bool = False) -> None:
    """With Slurm there is no network. Only a selection by the user may match no test."""
    has_slurm = slurm and os.geteuid() == 0 and os.path.exists("/usr/sbin/slurmctld")
    command = [*["ci/with-slurm"] * has_slurm, "pytest", "-q", "-n", "auto", *args]
    codes = [0, 5] if "-k" in session.posargs else [0]
    session.run(*command, *session.posargs, external=True, success_codes=codes)


def pythons_of(package: str) -> list[str]:
    return [*PYTHONS, *FREE_THREADED.get(package, ())]


def ci_sessions() -> list[str]:
    """The tests on the oldest and the newest Python. Tracing, whose C code varies, runs on all."""
    packages = [
        f"{package}-{python}"
        for package in PACKAGES
        for python in pythons_of(package)
        if python in (PYTHONS[0], PYTHONS[-1]) or package == "scorep-subsystem"
    ]
    return [*packages, "install", f"torch-{PYTHONS[0]}"]


def package_session(package: str) -> None:
    @nox.session(name=package, python=pythons_of(package), tags=["test"])
    def tests(session: nox.Session) -> None:
        install_members(session, package)
        later = ["--without-slow"] * (session.python != PYTHONS[0])
        pytest(session, f"packages/{package}/tests", *later, slurm=package == "jobtree")


for name in PACKAGES:
    package_session(name)


@nox.session(name="install", tags=["test"])
def installation(session: nox.Session) -> None:
    """The product as a whole: installed from a wheel and a git URL, adopted, and under hardship."""
    install_members(session, "cli", "griffe", "build", *EXTRAS["dask"])
    apart = ("with_torch", "test_clusters.py", "test_node_failure.py")
    pytest(session, "tests", *(f"--ignore=tests/{name}" for name in apart))
    pytest(session, "tests/test_clusters.py", slurm=True)
    session.env["SLURM_TEST_NODES"] = "5"
    pytest(session, "tests/test_node_failure.py", "-n2", slurm=True)  # They mostly wait.


@nox.session(name="torch", python=PYTHONS[0], tags=["test"])
def with_torch(session: nox.Session) -> None:
    """The NPU back end on the real torch, and the example that joins every package."""
    if not os.environ.get("CI"):
        session.skip("installs torch, which is large: set CI=1 to run it")
    install_members(session, "cli", TORCH, "numpy")
    pytest(session, "tests/with_torch", "-n0")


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
    session.run("mypy", *sources, "benchmarks", "ci", *map(str, ROOT.glob("examples/*.py")))
    for folder in (".", "examples/adopter"):  # Each has a tasks.py and a noxfile.py.
        session.run("mypy", f"{folder}/noxfile.py", f"{folder}/tasks.py")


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
