"""Downloads the benchmark projects' archives, from Debian's source packages and from PyPI."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from projects import PROJECTS


def download(names: Iterable[str], folder: Path) -> Path:
    """Add the archives that the folder lacks, and return it."""
    folder.mkdir(parents=True, exist_ok=True)
    lacking = [PROJECTS[name] for name in names if not any(folder.glob(PROJECTS[name].source))]
    if debian := [each.debian for each in lacking if each.debian]:
        _from_debian(debian, folder)
    for project in lacking:
        if project.pypi:
            only_source = ["--no-binary", project.pypi.partition("==")[0]]
            pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", *only_source]
            subprocess.run([*pip, "--dest", folder, project.pypi], check=True)
    return folder


def _from_debian(packages: list[str], folder: Path) -> None:
    """With the system's mirrors and a private index, so that it needs no root."""
    with tempfile.TemporaryDirectory() as name:
        state = Path(name)
        (state / "lists/partial").mkdir(parents=True)
        mirrors = Path("/etc/apt/sources.list.d/debian.sources").read_text()
        (state / "debian.sources").write_text(mirrors.replace("Types: deb", "Types: deb-src"))
        places = {
            "Etc::SourceParts": state,
            "Etc::SourceList": "-",
            "State::Lists": state / "lists",
        }
        apt = ["apt-get", "-qq", *(f"-oDir::{key}={value}" for key, value in places.items())]
        apt += [f"-oDir::Cache={state}", "-oAPT::Sandbox::User=root"]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "source", "--download-only", *packages], cwd=state, check=True)
        for archive in state.glob("*.orig.tar.*z"):
            shutil.move(archive, folder)
