"""Downloads source archives from Debian and PyPI. `sources.py PROJECT...` prints their paths."""

import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from projects import PROJECTS, Archive

FOLDER = Path(__file__).resolve().parents[1] / "build/benchmarks/sources"


def of_projects(names: Iterable[str]) -> dict[str, Path]:
    archives = {name: PROJECTS[name].archive for name in names}
    return dict(zip(archives, download(*archives.values()), strict=True))


def download(*archives: Archive) -> list[Path]:
    """Each archive's path. Those that an earlier run fetched are used again."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    lacking = [each for each in archives if not any(FOLDER.glob(each.pattern))]
    if debian := [each.name for each in lacking if each.registry == "debian"]:
        _from_debian(debian)
    for each in lacking:
        if each.registry == "pypi":
            only_source = ["--no-binary", each.name.partition("==")[0]]
            pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", *only_source]
            subprocess.run([*pip, "--dest", FOLDER, each.name], check=True)
    return [max(FOLDER.glob(each.pattern)) for each in archives]


def _from_debian(packages: list[str]) -> None:
    """The upstream archives, with the system's mirrors and a private index, so without root."""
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
        options = [f"-oDir::{key}={value}" for key, value in places.items()]
        options += [f"-oDir::Cache={state}", "-oAPT::Sandbox::User=root", "-qq"]
        subprocess.run(["apt-get", *options, "update"], check=True)
        listed = subprocess.check_output(["apt-get", *options, "source", "--print-uris", *packages])
        for url, file, _, checksum in map(shlex.split, listed.decode().splitlines()):
            if ".orig.tar." in file and not file.endswith(".asc"):
                fetch = ["/usr/lib/apt/apt-helper", *options, "download-file"]
                subprocess.run([*fetch, url, state / file, checksum], check=True)
                shutil.move(state / file, FOLDER)


if __name__ == "__main__":
    print(*of_projects(sys.argv[1:]).values(), sep="\n")
