"""Tells whether a file has changed. Apart from `files`, so that using it imports nothing."""

import os


def file_identity(path: str | os.PathLike[str]) -> tuple[int, ...]:
    """Return numbers that change when the file is replaced or rewritten."""
    info = os.stat(path)
    return info.st_dev, info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns
