"""The commands of a build, and the ninja file that runs them."""

import os
import re
import shlex
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hotforge.npu_build import precompiled, toolchain, writing
from hotforge.npu_build.cann import Cann
from hotforge.npu_build.grouping import Layout
from hotforge.npu_build.installed import Torch
from hotforge.npu_build.project import Project
from hotforge.npu_build.scanning import Source
from hotforge.npu_build.toolchain import Toolchain

IN_PLACE, PORTABLE = "in-place.so", "portable.so"
_TORCH_LIBRARIES = ("c10", "torch", "torch_cpu", "torch_python")


@dataclass(frozen=True)
class Step:
    output: str
    """Relative to the build folder. The command writes it under another name first."""
    command: Sequence[str]
    sources: Sequence[str] = ()
    after: Sequence[str] = ()
    """Steps whose output it takes."""
    reads: Sequence[str] = ()
    """Files that it depends on, beside those in the depfile that a compiler writes."""
    is_atomic: bool = False


@dataclass(frozen=True)
class Recipe:
    project: Project
    torch: Torch
    tools: Toolchain
    cann: Cann

    def compile_command(self) -> list[str]:
        own = toolchain.own_flags(self.project, self.cann.includes)
        return [*self.tools.driver, *own, *self.tools.shared_flags]

    def steps(self, layout: Layout, sources: Mapping[str, Source]) -> list[Step]:
        header, steps = None, []
        if layout.headers:
            extra = [flag for flag in self.project.extras.compile_flags if flag[:2] != "-I"]
            flags = [*extra, *self.tools.shared_flags]
            header = precompiled.plan(self.tools, layout.headers, flags, self.project.build_dir)
            steps.append(Step(header.output, header.command, is_atomic=True))
        for number, members in layout.units():
            used = header if layout.uses_header(sources[members[0]]) else None
            steps.append(self._compile(number, members, sources, used))
        objects = [step.output for step in steps if step.sources]
        stubs = list(self._stubs())
        links = (self._link(name, objects, stubs) for name in (IN_PLACE, PORTABLE))
        return [*steps, *stubs, *links]

    def _compile(
        self,
        number: int,
        members: list[str],
        sources: Mapping[str, Source],
        header: precompiled.Header | None,
    ) -> Step:
        if len(members) > 1:
            name = source = f"unity-{number}.cpp"
            text = "".join(_inclusion(self.project, path, sources[path]) for path in members)
            writing.if_changed(self.project.build_dir / source, text)
        else:
            source = members[0]
            stem = re.sub(r"[^A-Za-z0-9_]", "_", Path(source).stem)
            # The same wherever the project lies, since gcc finds a profile by the object's name.
            place = os.fsencode(os.path.relpath(source, self.project.root))
            name = f"{stem}-{zlib.crc32(place):08x}"
        output = f"objects/{name}.o"
        command = [*self.tools.launcher, *self.compile_command(), *(header.flags if header else ())]
        command += ["-MD", "-MF", f"{output}.d", "-x", "c++", "-c", source]
        return Step(output, command, members, [header.output] if header else [])

    def _stubs(self) -> Iterator[Step]:
        for name, path in self.cann.stubs.items():
            if path.suffix == ".cpp":
                output = f"stubs/{name}"
                flags = ["-shared", f"-Wl,-soname,{name}", "-MD", "-MF", f"{output}.d", str(path)]
                yield Step(output, [*self.compile_command(), *flags])

    def _link(self, output: str, objects: list[str], stubs: list[Step]) -> Step:
        project, toolkit = self.project, self.cann.toolkit_lib
        folders = [self.torch.lib, project.home / "lib", *([toolkit] if toolkit else [])]
        folders += [project.stubs, project.build_dir / "stubs"]
        run_path = ["$ORIGIN/lib", "$ORIGIN/../torch/lib"]
        run_path += [str(self.torch.lib)] * (output == IN_PLACE) + [str(toolkit)] * bool(toolkit)
        names = [*_TORCH_LIBRARIES, *self.cann.libraries]
        command = [*self.tools.driver, "-shared", *objects, *(f"-L{each}" for each in folders)]
        command += ["-Wl,--no-as-needed", *(f"-l{name}" for name in names)]
        # The older kind of run path also serves the libraries that those in lib/ need.
        command += ["-Wl,--disable-new-dtags", "-Xlinker", f"-rpath={':'.join(run_path)}"]
        command += [*project.extras.link_flags, *self.tools.link_flags]
        reads = [str(path) for each in folders[1:4] for path in each.glob("lib*") if path.is_file()]
        return Step(output, command, after=[*objects, *(s.output for s in stubs)], reads=reads)


def _inclusion(project: Project, path: str, source: Source) -> str:
    """Through the project's root, since an #include cannot spell every absolute path."""
    name = os.path.relpath(path, project.root)
    push, pop = (
        "".join(f'#pragma {verb}_macro("{macro}")\n' for macro in sorted(source.macros))
        for verb in ("push", "pop")
    )
    return f"{push}#include <{name}>\n{pop}"


def ninja_file(steps: Sequence[Step]) -> str:
    """Without the source files: which outputs are stale is decided by `staleness`."""
    lines = ["rule run", "  command = $line", "  description = $out", ""]
    for step in steps:
        line = shlex.join(step.command)
        if not step.is_atomic:
            line += f" -o {step.output}.part && mv {step.output}.part {step.output}"
        # A cached header may be older or newer than the objects, so its time must not count.
        after = " ".join(["||"] * bool(step.sources and step.after) + list(step.after))
        lines += [f"build {step.output}: run {after}", f"  line = {line.replace('$', '$$')}"]
    return "\n".join(lines) + "\n"
