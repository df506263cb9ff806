"""Records the commands of a setup.py's `build_ext`, and has hotforge run them.

torch and setuptools still decide every flag, and torch compiles the sources for devices.
"""

from __future__ import annotations

import importlib.util
import json
import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

HOTFORGE_PYTHON = "HOTFORGE_BUILD_PYTHON"
"""The variable that names a Python with hotforge, where the running one has none."""
REPORT = "HOTFORGE_BUILD_REPORT"
"""The variable that names a file to which each build adds a line of JSON."""
TORCH_RELEASE = "HOTFORGE_BUILD_TORCH"
"""The variable that gives torch's release, where a project that pins another is refused."""

_HOST_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".C")
_KNOWN_BUILDERS = ("setuptools", "distutils", "Cython", "torch")
_NINJA_COMPILE = "_write_ninja_file_and_compile_objects"


@contextmanager
def _replaced(owner: object, name: str, replacement: Callable[..., None]) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, lambda *args, **kwargs: replacement(original, *args, **kwargs))
    try:
        yield
    finally:
        setattr(owner, name, original)


def intercepting_commands(compiler: object, handler: Callable[..., None]) -> Any:
    """Send a setuptools compiler's commands to `handler`, with the function that runs them."""
    return _replaced(compiler, "call" if hasattr(compiler, "call") else "spawn", handler)


class FastBuild:
    """A mixin for setuptools' `build_ext`, torch's `BuildExtension`, or a subclass of either."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._objects: dict[str, dict[str, Any]] = {}
        self._links: list[dict[str, Any]] = []
        self._is_in_place = False

    def finalize_options(self: Any) -> None:
        super().finalize_options()  # type: ignore[misc]
        self.force = True  # hotforge decides what is out of date.
        self.parallel = None

    def build_extensions(self: Any) -> None:
        super().build_extensions()  # type: ignore[misc]
        self._run_recorded("hotforge")

    def build_extension(self: Any, ext: Any) -> None:
        torch_builder = sys.modules.get("torch.utils.cpp_extension")
        is_alone = ext.optional or self._has_custom_steps()
        if is_alone:
            self._run_recorded("hotforge")

        def record(run: Callable[..., None], command: list[str], **options: Any) -> None:
            if not self._record_command([os.fspath(word) for word in command]):
                run(command, **options)
            elif is_alone and self._links:
                self._run_recorded(f"hotforge-{ext.name}")

        with ExitStack() as stack:
            stack.enter_context(intercepting_commands(self.compiler, record))
            if hasattr(torch_builder, _NINJA_COMPILE):
                stack.enter_context(_replaced(torch_builder, _NINJA_COMPILE, self._record_ninja))
            elif getattr(self, "use_ninja", False):
                self.warn("hotforge does not know this torch's builder, which will compile instead")
            super().build_extension(ext)  # type: ignore[misc]
        if ext is self.extensions[-1]:  # A subclass may use the outputs in its build_extensions.
            self._run_recorded("hotforge")

    def _has_custom_steps(self) -> bool:
        """Return whether a subclass may expect each extension to exist as soon as it is built."""
        return any(
            "build_extension" in vars(cls)
            and cls is not FastBuild
            and cls.__module__.partition(".")[0] not in _KNOWN_BUILDERS
            for cls in type(self).__mro__
        )

    def _record_ninja(self: Any, run: Callable[..., None], **options: Any) -> None:
        flags = shlex.split(" ".join([*options["cflags"], *options["post_cflags"]]))
        command = [*shlex.split(os.environ.get("CXX", "c++")), *flags]
        cwd = os.path.abspath(options["build_directory"])
        os.makedirs(cwd, exist_ok=True)
        sources, objects = [], []
        for source, output in zip(options["sources"], options["objects"]):  # noqa: B905
            if os.fspath(source).endswith(_HOST_SUFFIXES):
                compilation = {"source": os.path.abspath(source), "command": command, "cwd": cwd}
                self._objects[output] = compilation
            else:
                sources.append(source)
                objects.append(output)
        if sources:
            count = len(objects)
            run(**dict(options, sources=sources, objects=objects))
            options["objects"].extend(objects[count:])  # torch adds the object of a device link.

    def _record_command(self: Any, command: list[str]) -> bool:
        """Record a compile or link command. Return False for one that must run as it is."""
        if "-o" not in command:
            return False
        at = command.index("-o")
        output = command[at + 1]
        if "-c" in command and command[at - 1].endswith(_HOST_SUFFIXES):
            rest = [word for word in command[: at - 1] + command[at + 2 :] if word != "-c"]
            self._objects[output] = {"source": command[at - 1], "command": rest, "cwd": os.getcwd()}
            return True
        rest = command[:at] + command[at + 2 :]
        positions = [n for n, word in enumerate(rest) if word in self._objects]
        if not positions:
            return False
        link = {
            "output": os.path.abspath(output),
            "before": rest[: positions[0]],
            "objects": [self._objects[rest[n]] for n in positions],
            "after": [word for word in rest[positions[0] :] if word not in self._objects],
        }
        self._links.append(link)
        self._objects = {}
        return True

    def _run_recorded(self: Any, folder_name: str) -> None:
        if not self._links:
            return
        links, self._links = self._links, []
        torch = importlib.util.find_spec("torch")
        torch_folders = list(torch.submodule_search_locations or ()) if torch else []
        is_one_of_several = len(links) < len(self.extensions)
        request = {
            "root": os.getcwd(),
            "folder": os.path.realpath(os.path.join(self.build_temp, folder_name)),
            "links": links,
            "external_dirs": [*torch_folders, sysconfig.get_path("include")],
            "will_run_again": self._is_in_place or is_one_of_several,
            "report": os.environ.get(REPORT),
        }
        python = os.environ.get(HOTFORGE_PYTHON, sys.executable)
        with tempfile.NamedTemporaryFile("w", suffix=".json") as stream:
            json.dump(request, stream)
            stream.flush()
            status = subprocess.call(
                [python, "-P", "-m", "hotforge.npu_build.compiling", stream.name]
            )
        if status:
            from setuptools.errors import CompileError

            raise CompileError("the extensions did not build: see the error above")

    def run(self: Any) -> None:
        self._is_in_place = bool(self.inplace)  # setuptools clears `inplace` while it builds.
        super().run()  # type: ignore[misc]
        if os.environ.get(REPORT):
            paths = [os.path.abspath(self.get_ext_fullpath(ext.name)) for ext in self.extensions]
            with open(os.environ[REPORT], "a") as stream:
                print(json.dumps({"extensions": paths}), file=stream)
