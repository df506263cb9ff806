"""A folder of wheels that pip prefers to the published ones of the same versions."""

import json
import os
import platform
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

from hotforge.core import HotforgeError, cache, files, wheelfile
from hotforge.pgo.artifacts.wheel import Wheel
from hotforge.pgo.python import venvs
from hotforge.pgo.python.interpreter import Interpreter
from hotforge.pgo.python.venvs import Packages

BUILD_TAG = "9999hotforge"
CONSTRAINTS = "hotforge-constraints.txt"


def preferred_copy(wheel: Wheel, published: Wheel, python: Interpreter, folder: Path) -> Wheel:
    """Among wheels of one version pip ranks by tag and then by build number, so both are highest.

    The tag claims no more than is true: this Python, and this machine's glibc or a later one.
    """
    library, version = platform.libc_ver()
    systems = [f"manylinux_{version.replace('.', '_')}"] if library == "glibc" else []
    if not systems or re.search(r"[-.]linux_\w+\.whl", published.path.name):
        systems.append("linux")  # Some versions of pip rank this tag first.
    platforms = [f"{system}_{platform.machine()}" for system in systems]
    abi = f"cp{python.abi.split('-')[1]}"
    prefix = f"{abi.rstrip('td')}-{abi}"
    with zipfile.ZipFile(wheel.path) as archive:
        members = {name: archive.read(name) for name in archive.namelist() if name[-1] != "/"}
    (about,) = (name for name in members if re.fullmatch(r"[^/]+\.dist-info/WHEEL", name))
    kept = re.sub(rb"(?m)^(Tag|Build): .*\n?", b"", members[about]).strip()
    tags = "".join(f"Tag: {prefix}-{each}\n" for each in platforms)
    members[about] = kept + f"\nBuild: {BUILD_TAG}\n{tags}".encode()
    tag = f"{prefix}-{'.'.join(platforms)}"
    path = folder / "-".join([*wheel.path.name.split("-")[:2], BUILD_TAG, f"{tag}.whl"])
    wheelfile.write(path, members, os.path.dirname(about))
    return Wheel.read(path)


def write(out: Path, wheels: Sequence[Wheel], python: Interpreter) -> None:
    """An earlier run's wheels for this Python go, since this verdict is not about them."""
    out.mkdir(parents=True, exist_ok=True)
    for wheel in wheels:
        wheel.save(out / wheel.path.name)
    for path in out.glob(f"*-{BUILD_TAG}-*-cp{python.abi.split('-')[1]}-*.whl"):
        if path.name not in (wheel.path.name for wheel in wheels):
            path.unlink()
    with files.replacing(out / CONSTRAINTS) as partial:
        partial.write_text("".join(f"{wheel.name}=={wheel.version}\n" for wheel in wheels))


def require_preferred(
    out: Path, wheels: Sequence[Wheel], published: Path, python: Interpreter, store: cache.Cache
) -> None:
    """Ask pip what it would install, given both these wheels and the `published` ones."""
    with store.scratch() as scratch:
        venv = venvs.clone(Packages(python).venv(store), scratch / "venv")
        options = ["--dry-run", "--no-deps", "--no-index", f"--report={scratch / 'report.json'}"]
        options += [f"--find-links={each.as_uri()}" for each in (published, out)]
        pins = [f"{wheel.name}=={wheel.version}" for wheel in wheels]
        venvs.pip(venv / "bin/python", ["install", *options, *pins], store).check("asking pip")
        chosen = json.loads((scratch / "report.json").read_bytes())["install"]
    for each in chosen:
        if BUILD_TAG not in each["download_info"]["url"]:
            raise HotforgeError(
                f"pip would not choose the new wheel of {each['metadata']['name']}",
                f"install it from {out} by its file's name",
            )
