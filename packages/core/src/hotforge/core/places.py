"""Where the cache is. Apart from `cache`, so that finding it imports nothing."""

import os

_LAYOUT = "hotforge-v1"


def cache_root() -> str:
    """The folder that hotforge owns. The user may keep other things in its parent."""
    base = os.environ.get("HOTFORGE_CACHE_DIR")
    if not base:
        xdg = os.environ.get("XDG_CACHE_HOME", "")
        base = os.path.join(xdg if os.path.isabs(xdg) else "~/.cache", "hotforge")
    return os.path.join(os.path.realpath(os.path.expanduser(base)), _LAYOUT)


def make_private(root: str) -> None:
    """Create the cache's root, refusing one that another user could fill with programs."""
    os.makedirs(os.path.dirname(root), 0o700, exist_ok=True)
    os.makedirs(root, 0o700, exist_ok=True)
    info = os.stat(root)
    if info.st_uid != os.geteuid():
        raise PermissionError(0, "it belongs to another user", root)
    if info.st_mode & 0o077:
        os.chmod(root, 0o700)
