"""The steps of a build, and the ninja file that runs them."""

import json
import os
import re
import shlex
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import cache
from hotforge.npu_build import writing
from hotforge.npu_build.compiling import precompiled
from hotforge.npu_build.compiling.commands import Build, Link
from hotforge.npu_build.compiling.headers import Header
from hotforge.npu_build.compiling.members import Member


@dataclass(frozen=True)
class Step:
    name: str
    """What ninja calls the step."""
    output: Path
    command: Sequence[str]
    """The command without its output, except that a precompiled header's names its own."""
    cwd: str
    signature: str
    """A digest of all that affects the output, other than the content of files."""
    members: Sequence[str] = ()
    """The source files that it compiles."""
    inputs: Sequence[str] = ()
    """The files that it may read, beside those in the depfile that a compiler writes."""
    after: Sequence[str] = ()
    """The steps whose output it takes."""
    header: Header | None = None
    """The precompiled header that it may use."""


def plan(build: Build, members: Mapping[str, Member], units: Sequence[list[str]]) -> list[Step]:
    """Return the steps, each after those that it needs, and write the files that they read."""
    headers = {each.header.key: each.header for each in members.values() if each.header}
    compiles = [_compile(build, unit, members) for unit in units]
    order = {name: position for position, name in enumerate(members)}
    compiles.sort(key=lambda step: min(order[name] for name in step.members))
    steps = [*(precompile(build.folder, header) for header in headers.values()), *compiles]
    links: list[Step] = []
    for link in build.links:
        objects = [step for step in compiles if link.output in members[step.members[0]].links]
        links.append(_link(link, objects, links))
    return [*steps, *links]


def header_name(header: Header) -> str:
    return f"pch-{header.key[:12]}"


def precompile(folder: Path, header: Header) -> Step:
    """Write a header's recipe below `folder`, and return the step that carries it out."""
    name = header_name(header)
    here = folder / name
    writing.if_changed(here / precompiled.NAME, header.text)
    recipe = json.dumps([header.key, header.text, header.command])
    writing.if_changed(here / precompiled.RECIPE, recipe)
    command = precompiled.command(here)
    return Step(name, here / f"{precompiled.NAME}.gch", command, header.cwd, header.key)


def _compile(build: Build, unit: list[str], members: Mapping[str, Member]) -> Step:
    first = members[unit[0]]
    # The name is the same wherever the project lies, since gcc finds a profile by it.
    stem = "unity" if len(unit) > 1 else re.sub(r"[^A-Za-z0-9_]", "_", Path(unit[0]).stem)
    name = f"{stem}-{zlib.crc32(os.fsencode(' '.join(unit))):08x}"
    output = build.folder / "objects" / f"{name}.o"
    command, source, text = list(first.compilation.command), first.compilation.source, ""
    if len(unit) > 1:
        source = str(build.folder / f"{name}.cpp")
        to_root = os.path.relpath(build.root, build.folder)
        text = "".join(_include_member(build.root, to_root, members[each]) for each in unit)
        writing.if_changed(Path(source), text)
        spelled = f"{build.root}/" if os.path.isabs(first.compilation.source) else ""
        command.append(f"-fmacro-prefix-map={build.folder}/{to_root}/={spelled}")
    command += ["-MD", "-MF", f"{output}.d", "-c", source]
    header, cwd = first.header, first.compilation.cwd
    signature = cache.key(first.compiler.identity, command, cwd, text, header and header.key)
    paths = [members[each].compilation.path for each in unit]
    after = [header_name(header)] if header else []
    return Step(name, output, command, cwd, signature, unit, paths, after, header)


def _include_member(root: Path, to_root: str, member: Member) -> str:
    """Return the lines that include a file in a group, and restore the macros that it changes."""
    assert member.source
    macros = sorted({*member.source.file.macros, member.source.file.guard} - {""})
    lines = [f'#pragma push_macro("{macro}")' for macro in macros]
    lines.append(f'#include "{to_root}/{os.path.relpath(member.compilation.path, root)}"')
    lines += [f'#pragma pop_macro("{macro}")' for macro in macros]
    return "\n".join(lines) + "\n"


def _link(link: Link, objects: Sequence[Step], earlier_links: Sequence[Step]) -> Step:
    command = [*link.before, *(str(step.output) for step in objects), *link.after]
    possible = link.possible_inputs()
    needed = [step for step in earlier_links if str(step.output) in possible]
    products = {link.output, *(str(step.output) for step in needed)}
    inputs = [path for path in possible if path not in products and os.path.isfile(path)]
    name = f"link-{len(earlier_links)}"
    signature = cache.key(command, link.cwd, inputs)
    after = [step.name for step in (*objects, *needed)]
    return Step(name, Path(link.output), command, link.cwd, signature, inputs=inputs, after=after)


def ninja_file(folder: Path, steps: Sequence[Step], with_header: set[str]) -> str:
    """Return a ninja file that runs all of `steps`: `staleness` has decided that they must run.

    Only the steps named in `with_header` wait for their precompiled header and use it.
    """
    return "\n".join(_ninja_lines(folder, steps, with_header)) + "\n"


def _ninja_lines(folder: Path, steps: Sequence[Step], with_header: set[str]) -> Iterator[str]:
    yield from ("rule run", "  command = $line", "  description = $out")
    names = {step.name for step in steps}
    for step in steps:
        command, after = list(step.command), [name for name in step.after if name in names]
        if step.header and step.name in with_header:
            command += ["-include", str(folder / header_name(step.header) / precompiled.NAME)]
        elif step.header:
            after = []
        line = f"cd {shlex.quote(step.cwd)} && {shlex.join(command)}"
        if step.output.suffix != ".gch":
            partial = shlex.quote(f"{step.output}.part")
            line += f" -o {partial} && mv {partial} {shlex.quote(str(step.output))}"
        yield f"build {step.name}: run {' '.join(after)}"
        yield f"  line = {line.replace('$', '$$')}"
