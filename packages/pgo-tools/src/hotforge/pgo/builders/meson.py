"""Builds with Meson."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from hotforge.pgo.builders import offers, suites
from hotforge.pgo.builders.offers import Kind, Offer
from hotforge.pgo.builders.system import PREFIX, System, Workspace, has
from hotforge.pgo.cross import Cross

_OPTION = re.compile(r"\boption\s*\(\s*'([\w-]+)'((?:'[^']*'|[^')])*)")
_SWITCH = re.compile(r"type\s*:\s*'(boolean|feature)'")
_IS_OFF = re.compile(r"value\s*:\s*'?(false|disabled)")
_WORDS = {"boolean": ("false", "true"), "feature": ("disabled", "enabled")}


def _build(workspace: Workspace) -> Path:
    wanted = {
        "buildtype": "plain" if workspace.levels else "release",
        "prefix": workspace.prefix or PREFIX,
        **({} if workspace.prefix else {"libdir": "lib"}),
    }
    # Meson refuses an option that is given in both of its spellings.
    given = {option.lstrip("-").removeprefix("D").partition("=")[0] for option in workspace.options}
    defaults = [f"-D{name}={value}" for name, value in wanted.items() if name not in given]
    if workspace.cross:
        defaults.append(f"--cross-file={_cross_file(workspace, workspace.cross)}")
    workspace.run(["meson", "setup", *defaults, *workspace.options, workspace.build_name])
    build = ["ninja", "-C", workspace.build_name, f"-j{workspace.jobs}"]
    workspace.run(build)
    workspace.install(["meson", "install", "-C", workspace.build_name, "--no-rebuild"])
    tree = workspace.installed_tree(workspace.build)
    for words in workspace.further_targets():
        workspace.run([*build, *words])
    return tree


def _cross_file(workspace: Workspace, cross: Cross) -> Path:
    variables = {"c": "CC", "cpp": "CXX", "ar": "AR", "strip": "STRIP"}
    binaries = {name: shlex.split(workspace.env[each]) for name, each in variables.items()}
    binaries |= {"pkgconfig": ["pkg-config"], "exe_wrapper": [*cross.runner]}
    machine = {"system": "linux", "endian": "little"}
    machine |= dict.fromkeys(["cpu_family", "cpu"], cross.machine)
    lines = ["[binaries]", *(f"{name} = {words!r}" for name, words in binaries.items() if words)]
    lines += ["[host_machine]", *(f"{name} = {value!r}" for name, value in machine.items())]
    (path := workspace.root / "cross.ini").write_text("\n".join(lines), encoding="utf-8")
    return path


def _offer(folder: Path, names: Sequence[str], kind: Kind) -> Offer:
    declared = dict(offers.build_files(folder, names, "meson_options.txt", "meson.options"))
    bodies = dict(_OPTION.findall(declared.get("", "")))
    types = {name: found[1] for name, body in bodies.items() if (found := _SWITCH.search(body))}
    flipped = offers.switches_to_flip({n: not _IS_OFF.search(bodies[n]) for n in types}, kind)
    option = tuple(f"-D{name}={_WORDS[types[name]][is_on]}" for name, is_on in flipped.items())
    function, flag = ("test", "") if kind == "tests" else ("benchmark", " --benchmark")
    texts = (text for _, text in offers.build_files(folder, names, "meson.build"))
    if not any(re.search(rf"(?m)^\s*{function}\s*\(", text) for text in texts):
        return Offer(option)
    command = f'meson test{flag} -C "$HOTFORGE_BUILD" --no-rebuild >/dev/null'
    return Offer(option, (f"meson-{function}-prereq",), (command,))


SYSTEM = System(
    name="meson",
    detect=has("meson.build"),
    programs=lambda _: {"meson": "meson", "ninja": "ninja-build"},
    build=_build,
    suite=lambda workspace, _: suites.of_meson(workspace),
    offer=_offer,
    builds_apart=True,
)
