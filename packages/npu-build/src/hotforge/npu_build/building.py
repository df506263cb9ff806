"""Carries out a build. The caller holds the project's lock."""

import json
import logging
import os
import re
import shutil
import sysconfig
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hotforge.core import CommandError, UsageError, cache, files, process, progress
from hotforge.npu_build import (
    cann,
    generation,
    grouping,
    guard,
    installed,
    staleness,
    state,
    toolchain,
    writing,
)
from hotforge.npu_build.project import Project
from hotforge.npu_build.scanning import Scanner, Source
from hotforge.npu_build.steps import IN_PLACE, Recipe, Step, ninja_file

_CLOCK_TICK = 0.015
_CCACHE = {
    "CCACHE_SLOPPINESS": "pch_defines,time_macros",
    "CCACHE_PCH_EXTSUM": "1",
    "CCACHE_DEPEND": "1",
}
_SHOWN_LINES = 40
_CACHE_TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"
"""Tells backups, and pgo.build, that a folder holds no source."""

_log = logging.getLogger(__name__)


def build(project: Project, also: Sequence[str] = ()) -> state.BuildResult:
    """`also` names more outputs to make in the build folder."""
    if not also and (result := state.up_to_date(project)):
        return result
    torch = installed.torch()
    tools, folder = toolchain.find(torch), project.build_dir
    generator = _generate_if_needed(project)
    before, circumstances = state.load(project), state.circumstances(project)
    if not (paths := project.sources()):
        raise UsageError(f"there is no .cpp file under {project.csrc}", "add the back end's code")
    scanner = Scanner(project.include_dirs())
    sources = {path: scanner.scan(path) for path in paths}
    included = {name for source in sources.values() for name in source.includes}
    recipe = Recipe(project, torch, tools, cann.find(project, included))

    variables = [os.environ.get(name) for name in ("CPATH", "CPLUS_INCLUDE_PATH")]
    torch_files = state.identities(torch.identifying_files())
    signature = cache.key(tools.identity, recipe.compile_command(), torch_files, variables)
    if before.get("signature") != signature:
        files.remove_tree(folder)
        before = {}
    folder.mkdir(parents=True, exist_ok=True)
    writing.if_changed(folder / "CACHEDIR.TAG", _CACHE_TAG)
    seen, layout = before.get("inputs", {}), grouping.Layout(**before.get("layout", {}))
    layout.note_edits([p for p in paths if p in seen and seen[p] != state.identity(p)])
    grouping.arrange(layout, sources, jobs := toolchain.jobs())
    new_files = set(circumstances["files"]) - set(before.get("files", circumstances["files"]))
    record: dict[str, Any] = {
        "signature": signature,
        "files": circumstances["files"],
        "generator": generator,
    }
    record["inputs"] = seen

    with progress.stage("build"):
        compiled = _make(recipe, layout, sources, record, [IN_PLACE, *also], jobs, new_files)
    extension = project.home / (project.extras.module + sysconfig.get_config_var("EXT_SUFFIX"))
    with files.replacing(extension) as partial:
        shutil.copy(folder / IN_PLACE, partial)
    commands = project.root / "compile_commands.json"
    writing.if_changed(commands, _compile_commands(recipe, paths))
    outputs = state.identities([extension, commands, guard.write(project, torch)])
    record |= {"extension": str(extension), "torch": torch.version, "outputs": outputs}
    state.save(project, record | {"circumstances": circumstances})
    return state.BuildResult(extension, tuple(map(Path, compiled)), torch.version)


def _generate_if_needed(project: Project) -> dict[str, state.Identity]:
    """Returns what the generator's inputs were."""
    now, before = state.identities(generation.inputs(project)), state.load(project)
    if project.script.exists():
        lost = not all(map(os.path.exists, before.get("files", ())))
        if lost or now != before.get("generator"):
            generation.generate(project)
            return state.identities(generation.inputs(project))
    elif generation.operator_file(project):
        generation.generate(project)
    return now


def _make(
    recipe: Recipe,
    layout: grouping.Layout,
    sources: Mapping[str, Source],
    record: dict[str, Any],
    targets: list[str],
    jobs: int,
    new_files: set[str],
) -> list[str]:
    """Run ninja, again and again while taking files out of groups that fail."""
    project, folder, compiled = recipe.project, recipe.project.build_dir, set()
    new_names = {os.path.basename(path) for path in new_files if path not in sources}
    with cache.opened() as store, store.heavy_work():
        log = store.new_log("npu-build")
        while True:
            steps = recipe.steps(layout, sources)
            writing.if_changed(folder / "build.ninja", ninja_file(steps))
            record["inputs"] = staleness.remove_stale(folder, steps, record["inputs"], new_names)
            record["layout"], new_names = asdict(layout), set()
            missing = [step for step in steps if not (folder / step.output).exists()]
            compiled |= {path for step in missing for path in step.sources}
            time.sleep(_CLOCK_TICK)
            started = state.save(project, record)
            ninja = [recipe.tools.ninja, "-j", str(jobs), "-k", "0", *targets]
            finished = process.run(ninja, cwd=folder, env=_CCACHE | dict(os.environ), log=log)
            staleness.learn(folder, steps, record["inputs"], started)
            if finished.ok:
                for line in re.findall(r"^.*\bwarning: .*", finished.stdout, re.M)[:_SHOWN_LINES]:
                    _log.warning("%s", line)
                return sorted(compiled)
            state.save(project, record)
            _split_failed_groups(layout, _failures(finished.stdout, steps), finished, project)


def _failures(output: str, steps: Sequence[Step]) -> list[tuple[Step, str]]:
    """Each step that failed, with what the compiler said."""
    by_output = {step.output: step for step in steps}
    blocks = re.findall(
        r"^FAILED: (?:\[code=\d+\] )?(\S+).*\n.*\n((?:(?!\[\d+/\d+\] |ninja: ).*\n)*)", output, re.M
    )
    return [(by_output[name], text) for name, text in blocks if name in by_output]


def _split_failed_groups(
    layout: grouping.Layout,
    failures: list[tuple[Step, str]],
    finished: process.Finished,
    project: Project,
) -> None:
    """An error is the user's only when a file fails by itself."""
    if not failures:
        finished.check("ninja")
    for step, text in failures:
        if len(step.sources) < 2:
            lines = text.splitlines()
            first = next((n for n, line in enumerate(lines) if "error" in line), 0)
            shown = "\n".join(line[:400] for line in lines[max(first - 4, 0) :][:_SHOWN_LINES])
            what = f"compiling {step.sources[0]}" if step.sources else f"making {step.output}"
            again = process.pasteable(step.command, project.build_dir)
            raise CommandError(
                f"{what} failed:\n{shown}\nCommand: {again}\nLog: {finished.log}",
                "correct the first error, and build again",
            )
        errors = "\n".join(line for line in text.splitlines() if "error" in line)
        blamed = [path for path in step.sources if f"{path}:" in errors]
        layout.apart += blamed or step.sources[len(step.sources) // 2 :]


def _compile_commands(recipe: Recipe, paths: Sequence[str]) -> str:
    """For editors, so each file stands alone: no unity file and no precompiled header."""
    root, command = str(recipe.project.root), recipe.compile_command()
    entries = [{"directory": root, "file": p, "arguments": [*command, "-c", p]} for p in paths]
    return json.dumps(entries, indent=1) + "\n"
