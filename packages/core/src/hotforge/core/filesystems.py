"""Which file system holds a path, and whether its locks reach other machines."""

import os

MOUNTS = "/proc/self/mountinfo"

_NETWORK = ("nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "fuse", "panfs", "9p", "weka")
_LOCAL_LOCK_OPTIONS = {"nolock", "local_lock=all", "local_lock=posix", "nobrl"}
_ESCAPES = {"\\040": " ", "\\011": "\t", "\\012": "\n", "\\134": "\\"}


class FileSystem:
    def __init__(self, kind: str, options: set[str]) -> None:
        self.kind, self.options = kind, options

    @property
    def is_network(self) -> bool:
        return self.kind.startswith(_NETWORK)

    @property
    def needs_leases(self) -> bool:
        """Whether another machine may see the files, and not the POSIX locks on them.

        BeeGFS and FUSE decide that in settings that no mount option shows.
        """
        if self.kind == "lustre":
            return "flock" not in self.options
        if self.kind.startswith(("nfs", "cifs", "smb", "gpfs", "ceph")):
            return bool(self.options & _LOCAL_LOCK_OPTIONS)
        return self.is_network


def holding(path: "str | os.PathLike[str]") -> FileSystem:
    """Return the file system that holds a path on this machine."""
    resolved = os.path.realpath(path)  # First, since it makes an automounter mount.
    try:
        with open(MOUNTS, "rb") as stream:
            return find(os.fsdecode(stream.read()), resolved)
    except OSError:
        return find("", resolved)


def find(mounts: str, path: str) -> FileSystem:
    """Look a resolved path up in the text of a mountinfo file."""
    found, longest = FileSystem("unknown", set()), -1
    for line in mounts.split("\n"):
        where, _, what = (part.split(" ") for part in line.partition(" - "))
        if len(where) < 5:
            continue
        folder = where[4].rstrip("/")
        for escape, character in _ESCAPES.items():
            folder = folder.replace(escape, character)
        # Of two mounts at one place, the later one hides the other.
        if f"{path}/".startswith(f"{folder}/") and len(folder) >= longest:
            found, longest = FileSystem(what[0], set(what[-1].split(","))), len(folder)
    return found
