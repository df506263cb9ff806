"""Builds the libraries beneath a project in its workspace, and ships them with it."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hotforge.core import HotforgeError, process
from hotforge.pgo.artifacts import elf, install_tree, licences
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.artifacts.wheel import Wheel
from hotforge.pgo.builders import SYSTEMS
from hotforge.pgo.builders.system import Workspace, free_name
from hotforge.pgo.recording import linking
from hotforge.pgo.recording.record import Record
from hotforge.pgo.sources.snapshot import Source

_PATH_IN_PKG_CONFIG = rb"(?m)(^\w+ *= *|-[IL])%s(?=/|\s*$)"
_DUTY = "you must ship what others need to link the program again"


@dataclass(frozen=True, kw_only=True)
class Dependency:
    source: Source
    system_name: str
    options: tuple[str, ...]
    command: str | None
    may_be_static: bool = False

    def licences(self) -> dict[str, bytes]:
        """Its licence files, each under its own name. A folder of a repository may have none."""
        found = licences.in_source(self.source.folder) or licences.in_source(self.source.tree)
        return {f"{self.source.name}/{name}": text for name, text in found.items()}

    @property
    def must_be_shared(self) -> bool:
        """Whoever ships a program with LGPL code inside must let others link it again."""
        return not self.may_be_static and licences.has_lgpl(self.licences().values())

    def notes(self) -> list[str]:
        name, texts = self.source.name, self.licences().values()
        if not texts:
            return [f"the dependency {name} has no licence file: add its terms before you ship"]
        if self.may_be_static and licences.has_lgpl(texts):
            return [f"{name} names the LGPL: if it is linked statically, {_DUTY}"]
        return []


def build_all(dependencies: Sequence[Dependency], workspace: Workspace) -> Workspace:
    """Build each in turn, and return the workspace in which the project finds them."""
    for number, dependency in enumerate(dependencies):
        name, root = dependency.source.name, workspace.root / f"dependency{number}"
        root.mkdir()
        process.run(["cp", "-a", dependency.source.tree, root / "src"]).check("copying the source")
        system = SYSTEMS[dependency.system_name]
        shared = system.shared_options if dependency.must_be_shared else ()
        own = replace(
            workspace,
            root=root,
            top=workspace.root,
            source=root / "src" / dependency.source.subdirectory,
            options=(*shared, *dependency.options),
            also_build=(),
            build_name=free_name(root / "src" / dependency.source.subdirectory),
            command=dependency.command,
            name=f"{workspace.name} of {name}",
        )
        made = system.build(own)
        if not made.is_relative_to(own.destination):
            _add_uninstalled(own.source, own.under_prefix(made))
        if not _libraries(made):
            raise HotforgeError(
                f"the dependency {name} gave no library",
                "give it the options that build one, or a `build` command that installs in $PREFIX",
            )
        for libtool_file in made.rglob("*.la"):  # They name the place that it is not in yet.
            libtool_file.unlink()
        _merge(made, _prefix(workspace), name)
        workspace = replace(workspace, env=_finding(workspace, made, root / "pkgconfig"))
    return workspace


def require_used(dependencies: Sequence[Dependency], record: Record, artifact: Artifact) -> None:
    """A project that took the system's copy, or its own, would gain nothing."""
    beneath = f"{record.root}/dependency"
    links = filter(None, (record.link_of(artifact.content(name)) for name in artifact.runnable))
    traces = [(link, linking.trace(record, link)) for link in links if dependencies]
    for number, dependency in enumerate(dependencies):
        names = {each.name for each in _libraries(record.root / f"dependency{number}")}
        own = {os.path.realpath(p) for p in _libraries(record.root / "prefix") if p.name in names}
        others = [t for link, t in traces if not link.output.startswith(f"{beneath}{number}/")]
        is_linked_in = any(each.library in own for traced in others for each in traced.inputs)
        if not is_linked_in and not any(own.intersection(each.libraries) for each in others):
            raise HotforgeError(
                f"the plain build did not link the dependency {dependency.source.name}",
                "give the --option that makes the project use an installed copy of it",
            )
        if dependency.must_be_shared and is_linked_in:
            raise HotforgeError(
                f"{dependency.source.name} names the LGPL, and would be linked statically, "
                f"so that {_DUTY}",
                "give it the option that builds only a shared library, "
                "or accept that with `static = true` in its table",
            )


def ship_in_tree(dependencies: Sequence[Dependency], workspace: Workspace, tree: Path) -> Path:
    _merge(_prefix(workspace), tree, "a dependency")
    for name, text in _licences(dependencies).items():
        path = workspace.under_prefix(tree) / "share/licenses" / name
        if not os.path.lexists(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text)
    return tree


def ship_in_wheel(dependencies: Sequence[Dependency], workspace: Workspace, path: Path) -> Path:
    """Copy the shared libraries that the wheel needs into it.

    Each gets a name of its own, so that it is never mixed up with the system's copy.
    """
    wheel, folder = Wheel.read(path), workspace.root / "shipped"
    package = re.sub(r"\W", "_", wheel.name.lower())
    home = f"{package}.libs"
    available = {each.name: each for each in _libraries(_prefix(workspace))}
    pending, changed = list(wheel.binaries().items()), dict[str, bytes]()
    folder.mkdir()
    while pending:
        name, content = pending.pop()
        interface, patches = elf.interface(content), []
        for library in sorted(interface.needed & available.keys()):
            own_name = library.replace(".so", f"-{package}.so", 1)
            patches.append(["--replace-needed", library, own_name])
            if f"{home}/{own_name}" not in changed:
                pending.append((f"{home}/{own_name}", available[library].read_bytes()))
        if is_new := name not in wheel.files:
            patches.append(["--set-soname", os.path.basename(name)])
        if patches:
            kept = [each for each in interface.run_path if each.startswith("$") and not is_new]
            to_home = os.path.relpath(home, os.path.dirname(name) or ".")
            patches.append(["--set-rpath", ":".join([f"$ORIGIN/{to_home}", *kept])])
            (binary := folder / "binary").write_bytes(content)
            for patch in patches:
                workspace.run(["patchelf", *patch, binary])
            changed[name] = binary.read_bytes()
    return wheel.with_files(changed | wheel.as_licences(_licences(dependencies)), folder).path


def _licences(dependencies: Sequence[Dependency]) -> dict[str, bytes]:
    return {name: text for each in dependencies for name, text in each.licences().items()}


def _prefix(workspace: Workspace) -> Path:
    return workspace.root / "prefix"


def _libraries(top: Path) -> list[Path]:
    paths = (path for path in top.rglob("lib*") if path.is_file())
    return [path for path in paths if elf.is_library(path.name) or path.suffix == ".a"]


def _add_uninstalled(source: Path, tree: Path) -> None:
    """For a project without an install step: its static libraries and its outermost headers."""
    for folder in (source, source / "src", source / "lib"):
        for pattern, place in (("lib*.a", "lib"), ("*.h", "include")):
            for path in folder.glob(pattern):
                (tree / place).mkdir(parents=True, exist_ok=True)
                shutil.copy2(path, tree / place)
    if (source / "include").is_dir():
        shutil.copytree(source / "include", tree / "include", dirs_exist_ok=True)


def _merge(tree: Path, target: Path, name: str) -> None:
    for path in sorted(tree.rglob("*")):
        copy = target / path.relative_to(tree)
        if path.is_dir() and not path.is_symlink():
            copy.mkdir(parents=True, exist_ok=True)
        elif not os.path.lexists(copy):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, copy, follow_symlinks=False)
        elif (
            "share" not in path.relative_to(tree).parts[:3]
            and copy.read_bytes() != path.read_bytes()
        ):
            raise HotforgeError(
                f"{name} and another part of the build both install {path.relative_to(tree)}",
                "turn off the project's own copy with --option, or leave out that dependency",
            )


def _finding(workspace: Workspace, made: Path, pkg_config: Path) -> Mapping[str, str]:
    """The variables that lead a build to what is installed so far."""
    prefix = workspace.under_prefix(_prefix(workspace))
    told = re.escape(workspace.prefix).encode() if workspace.prefix else rb"/usr(?:/local)?"
    pkg_config.mkdir()
    for path in made.glob("**/pkgconfig/*.pc"):
        moved = re.sub(_PATH_IN_PKG_CONFIG % told, rb"\g<1>" + bytes(prefix), path.read_bytes())
        (pkg_config / path.name).write_bytes(moved)
    env = install_tree.with_search_paths(workspace.env, [prefix])
    for variable, folder in (("PKG_CONFIG_PATH", pkg_config), ("CMAKE_PREFIX_PATH", prefix)):
        env[variable] = ":".join(filter(None, [str(folder), env.get(variable)]))
    return env
