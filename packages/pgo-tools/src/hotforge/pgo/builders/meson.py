"""Builds with Meson."""

from pathlib import Path

from hotforge.pgo.builders import suites
from hotforge.pgo.builders.system import PREFIX, System, Workspace, has

_DEFAULTS = {"buildtype": "release", "prefix": PREFIX, "libdir": "lib"}


def _build(workspace: Workspace) -> Path:
    # Meson refuses an option that is given in both of its spellings.
    given = {option.lstrip("-").removeprefix("D").partition("=")[0] for option in workspace.options}
    defaults = [f"-D{name}={value}" for name, value in _DEFAULTS.items() if name not in given]
    workspace.configure(["meson", "setup", *defaults, *workspace.options, workspace.build])
    workspace.run(["ninja", "-C", workspace.build, f"-j{workspace.jobs}"])
    workspace.install(["meson", "install", "-C", workspace.build, "--no-rebuild"])
    return workspace.installed_tree(workspace.build)


SYSTEM = System(
    name="meson",
    detect=has("meson.build"),
    programs=lambda _: {"meson": "meson", "ninja": "ninja-build"},
    build=_build,
    suite=lambda workspace, _: suites.of_meson(workspace),
)
