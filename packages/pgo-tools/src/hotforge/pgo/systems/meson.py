"""Meson."""

from pathlib import Path

from hotforge.pgo.systems.base import PREFIX, System, Workspace, has

_DEFAULTS = {"buildtype": "release", "prefix": PREFIX, "libdir": "lib"}


def _build(space: Workspace) -> Path:
    # Meson refuses an option that is given in both of its spellings.
    given = {option.lstrip("-").removeprefix("D").partition("=")[0] for option in space.options}
    defaults = [f"-D{name}={value}" for name, value in _DEFAULTS.items() if name not in given]
    space.run(["meson", "setup", *defaults, *space.options, space.build])
    space.run(["ninja", "-C", space.build, f"-j{space.jobs}"])
    install = ["meson", "install", "-C", str(space.build), "--no-rebuild"]
    space.run(install, DESTDIR=str(space.destination))
    return space.tree(space.build)


SYSTEM = System(
    name="meson",
    detect=has("meson.build"),
    programs=lambda _: {"meson": "meson", "ninja": "ninja-build"},
    build=_build,
)
