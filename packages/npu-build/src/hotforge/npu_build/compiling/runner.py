"""Runs a build's commands through ninja."""

import functools
import importlib.util
import logging
import os
import re
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hotforge.core import CommandError, MissingError, cache, locks, process
from hotforge.npu_build import writing
from hotforge.npu_build.compiling import compiler, precompiled, staleness, state, steps
from hotforge.npu_build.compiling.commands import Build
from hotforge.npu_build.compiling.grouping import Layout
from hotforge.npu_build.compiling.members import Member, members_of
from hotforge.npu_build.compiling.steps import Step

_CLOCK_TICK_SECONDS = 0.015
_MAX_FAILURES = 8
"""ninja stops after this many, so that an error in a common header shows early."""
_MAX_SHOWN_LINES = 40
_CACHE_TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"
"""Tells backups, and pgo.build, that a folder holds no source."""

_log = logging.getLogger(__name__)


def find_ninja() -> str:
    packaged = importlib.util.find_spec("ninja") and importlib.import_module("ninja").BIN_DIR
    if path := shutil.which("ninja", path=packaged or None) or shutil.which("ninja"):
        return path
    raise MissingError("there is no ninja", "install hotforge's extra `npu`")


def run(build: Build) -> list[str]:
    """Bring the build's links up to date, and return the source files that were compiled."""
    writing.if_changed(build.folder / "CACHEDIR.TAG", _CACHE_TAG)
    with (
        locks.exclusive(build.folder / "lock", f"another build in {build.folder}"),
        cache.opened() as store,
        store.heavy_work(),
    ):
        return _run(build, store)


def _run(build: Build, store: cache.Cache) -> list[str]:
    """Run ninja until it succeeds, splitting the groups that fail."""
    ninja, jobs, log = find_ninja(), compiler.max_jobs(), store.new_log("npu-build")
    members, state_file = members_of(build, store), build.folder / state.FILE
    record: dict[str, Any] = {"inputs": {}, "signatures": {}, "outputs": {}}
    record |= state.load(state_file)
    layout = _arrange(members, record, jobs)
    new_names = _names_of_new_headers(members, record)
    wants_headers = build.will_run_again or bool(layout.edited)
    failed_headers: set[str] = set()
    compiled: set[str] = set()
    for path, identity in record["outputs"].items():
        if state.identity(path) != identity:  # Another build has written it since.
            record["signatures"].pop(path, None)
    while True:
        planned = steps.plan(build, members, layout.units())
        seen = staleness.remove_stale(planned, record["inputs"], record["signatures"], new_names)
        signatures = {str(step.output): step.signature for step in planned}
        record |= {
            "inputs": seen,
            "signatures": signatures,
            "layout": asdict(layout),
            "outputs": {},
        }
        new_names = set()
        missing = [step for step in planned if not step.output.exists()]
        to_run, with_header = _schedule(missing, jobs, wants_headers, failed_headers, store)
        for step in to_run:
            step.output.parent.mkdir(parents=True, exist_ok=True)
            compiled.update(members[name].compilation.path for name in step.members)
        text = steps.ninja_file(build.folder, to_run, with_header)
        writing.if_changed(build.folder / "build.ninja", text)
        time.sleep(_CLOCK_TICK_SECONDS)
        started = state.save(state_file, record)
        argv = [ninja, "-j", str(jobs), "-k", str(_MAX_FAILURES)]
        env = precompiled.CCACHE_VARIABLES | dict(os.environ)
        finished = process.run(argv, cwd=build.folder, env=env, log=log)
        staleness.record_new_dependencies(to_run, seen, started)
        record["outputs"] = state.identities(link.output for link in build.links)
        state.save(state_file, record)
        if finished.ok:
            warnings = dict.fromkeys(re.findall(r"^.*\bwarning: .*", finished.stdout, re.MULTILINE))
            for line in list(warnings)[:_MAX_SHOWN_LINES]:
                _log.warning("%s", line)
            _remove_unused(build.folder, planned)
            return sorted(compiled)
        if not (failures := _failures(finished.stdout, to_run)):
            finished.check("ninja")
        for step, output in failures:
            if step.output.suffix == ".gch":
                failed_headers.add(step.name)
            elif len(step.members) > 1:
                layout.failed += _suspects(step, output)
            else:
                raise _error(step, output, log)


def _arrange(members: Mapping[str, Member], record: Mapping[str, Any], jobs: int) -> Layout:
    layout, seen = Layout(**record.get("layout", {})), record["inputs"]
    paths = {name: member.compilation.path for name, member in members.items()}
    layout.note_edits([n for n, p in paths.items() if p in seen and seen[p] != state.identity(p)])
    can_follow = functools.cache(lambda first, second: members[first].can_precede(members[second]))
    layout.arrange({name: member.setup() for name, member in members.items()}, can_follow, jobs)
    return layout


def _names_of_new_headers(members: Mapping[str, Member], record: dict[str, Any]) -> set[str]:
    """Return the names of the headers that the scan reaches for the first time, and note them."""
    sources = [member.source for member in members.values() if member.source]
    paths = {file.path for source in sources for file in source.files if file is not source.file}
    new = paths - set(record.get("headers", paths))
    record["headers"] = sorted(paths)
    return {os.path.basename(path) for path in new}


def _schedule(
    missing: Sequence[Step],
    jobs: int,
    wants_headers: bool,
    failed_headers: set[str],
    store: cache.Cache,
) -> tuple[list[Step], set[str]]:
    """Return the steps to run in order, and the names of those that use a precompiled header."""
    headers = {step.name: step for step in missing if step.output.suffix == ".gch"}
    compiles = [step for step in missing if step.members]
    compiles.sort(key=lambda step: -sum(map(os.path.getsize, step.inputs)))
    links = [step for step in missing if not step.members and step.name not in headers]
    users: dict[str, list[Step]] = {}
    for step in compiles:
        if step.header and (name := steps.header_name(step.header)) not in failed_headers:
            users.setdefault(name, []).append(step)
    idle_jobs = jobs - sum(not step.header for step in compiles)
    needed: list[Step] = []
    with_header: set[str] = set()
    for name, its_users in users.items():
        if name in headers and not precompiled.is_cached(headers[name].signature, store):
            # Making a header takes longer than compiling one file without it.
            if len(its_users) <= max(jobs, 2) and not (wants_headers and not needed):
                continue
            # Jobs that would wait for the header compile files without it.
            without = max(idle_jobs - 1, 0)
            its_users, idle_jobs = its_users[without:], 0
        if name in headers:
            needed.append(headers[name])
        with_header.update(step.name for step in its_users)
    compiles.sort(key=lambda step: step.name in with_header)
    return [*needed, *compiles, *links], with_header


def _remove_unused(folder: Path, planned: Sequence[Step]) -> None:
    """Remove the objects and unity files of groups that no longer exist."""
    names = {step.name for step in planned}
    for path in (*folder.glob("objects/*.o"), *folder.glob("objects/*.d"), *folder.glob("*.cpp")):
        if path.name.partition(".")[0] not in names:
            path.unlink()


def _failures(output: str, candidates: Sequence[Step]) -> list[tuple[Step, str]]:
    """Return each step that failed, with its command's output."""
    by_name = {step.name: step for step in candidates}
    blocks = re.findall(
        r"^FAILED: (?:\[code=\d+\] )?(\S+).*\n.*\n((?:(?!\[\d+/\d+\] |ninja: ).*\n)*)", output, re.M
    )
    return [(by_name[name], text) for name, text in blocks if name in by_name]


def _suspects(group: Step, output: str) -> Sequence[str]:
    """Return the members that the errors name, or else half of the group."""
    errors = "\n".join(line for line in output.splitlines() if "error" in line)
    named = [member for member in group.members if f"{member}:" in errors]
    return named or group.members[len(group.members) // 2 :]


def _error(step: Step, output: str, log: Path) -> CommandError:
    lines = output.splitlines()
    first = next((n for n, line in enumerate(lines) if "error" in line), 0)
    shown = "\n".join(line[:400] for line in lines[max(first - 4, 0) :][:_MAX_SHOWN_LINES])
    what = f"compiling {step.inputs[0]}" if step.members else f"linking {step.output}"
    command = process.pasteable([*step.command, "-o", str(step.output)], Path(step.cwd))
    return CommandError(
        f"{what} failed:\n{shown}\nCommand: {command}\nLog: {log}",
        "correct the first error, and build again",
    )
