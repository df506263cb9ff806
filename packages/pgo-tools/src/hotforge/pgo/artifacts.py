"""What a build gives."""

from pathlib import Path

from hotforge.pgo import install_trees, wheels
from hotforge.pgo.install_trees import InstallTree
from hotforge.pgo.wheels import Wheel

Artifact = Wheel | InstallTree


def read(folder: Path) -> Artifact:
    """The one artifact in that folder."""
    (path,) = folder.iterdir()
    return install_trees.read(path) if path.is_dir() else wheels.read(path)


def native_size(artifact: Artifact) -> int:
    return sum(map(len, artifact.binaries().values()))
