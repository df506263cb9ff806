"""A cache of text that is shared between processes. Any error counts as a miss."""

import os
import zlib

from hotforge.core import places

_roots: dict[tuple[str | None, ...], str] = {}


def _root() -> str:
    names = tuple(map(os.environ.get, ("HOTFORGE_CACHE_DIR", "XDG_CACHE_HOME", "HOME")))
    if names not in _roots:
        _roots[names] = places.cache_root()
    return _roots[names]


def _locate(key: object) -> tuple[str, bytes]:
    """Return an entry's path and first line. That line holds the key, so names may collide."""
    heading = ascii(key).encode() + b"\n"
    return f"{_root()}/entries/probe/{zlib.crc32(heading):08x}{len(heading):x}", heading


def get(key: object) -> str | None:
    path, heading = _locate(key)
    try:
        with open(path, "rb", buffering=0) as stream:
            if os.fstat(stream.fileno()).st_uid != os.geteuid():
                return None
            data = stream.read()
    except OSError:
        return None
    checksum, body = data[:8], data[8:]
    if checksum != b"%08x" % zlib.crc32(body) or not body.startswith(heading):
        return None
    return body[len(heading) :].decode(errors="replace")


def put(key: object, text: str) -> None:
    from contextlib import suppress
    from pathlib import Path

    from hotforge.core import files

    path, heading = _locate(key)
    body = heading + text.encode(errors="replace")
    with suppress(OSError):
        places.make_private(_root())
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with files.replacing(Path(path)) as partial:
            partial.write_bytes(b"%08x" % zlib.crc32(body) + body)
