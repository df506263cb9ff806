"""The candidate installs the same files and data, and a wheel keeps its name, version and tags."""

import gzip
import hashlib
import zlib
from contextlib import suppress

from hotforge.core import HotforgeError
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.checks.base import TRY_ANOTHER, Finding, Subject
from hotforge.pgo.wording import counted, listed


def check(subject: Subject) -> Finding:
    before, after = subject.plain.artifact, subject.artifact
    for name, value in before.metadata().items():
        if (own := after.metadata()[name]) != value:
            raise HotforgeError(
                f"the {after.kind}'s {name}: {own}, where the plain build has {value}",
                "make the build give the same metadata every time",
            )
    if lacking := before.files.keys() - after.files.keys():
        cause = f"the optimised build left out {listed(lacking)}, which the plain build has"
        raise HotforgeError(cause, TRY_ANOTHER)
    if extra := after.files.keys() - before.files.keys() - {*subject.added}:
        raise HotforgeError(f"the optimised build adds {listed(extra)}", TRY_ANOTHER)
    for name, kind in before.files.items():
        if after.files[name] != kind or (name in before.native) != (name in after.native):
            cause = f"{name} is not the kind of file that it is in the plain build ({kind})"
            raise HotforgeError(cause, TRY_ANOTHER)
    for name, kind in before.files.items():
        is_data = "link" not in kind and name not in before.native and not name.endswith(".a")
        if is_data and ".dist-info/" not in name and not _is_same(name, before, after):
            raise HotforgeError(
                f"{name} differs from the plain build's",
                "make the build give the same files every time, whichever binaries it runs",
            )
    same = ", ".join([f"the same {counted(len(before.files), 'file')}", *after.metadata()])
    return Finding(f"{same}; remedies add {listed(subject.added)}" if subject.added else same)


def _is_same(name: str, before: Artifact, after: Artifact) -> bool:
    """A file may have the checksum of a binary, or the time at which it was compressed."""
    old, new = before.content(name), after.content(name)
    if old == new:
        return True
    with suppress(gzip.BadGzipFile, EOFError, zlib.error):
        old, new = gzip.decompress(old), gzip.decompress(new)
    for binary in before.native:
        for kind in ("md5", "sha1", "sha256", "sha512"):
            was, now = (hashlib.new(kind, each.content(binary)) for each in (before, after))
            old = old.replace(was.hexdigest().encode(), now.hexdigest().encode())
    return old == new
