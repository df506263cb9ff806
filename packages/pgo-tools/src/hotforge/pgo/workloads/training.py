"""Runs the training commands on an instrumented build, and makes sure that they counted."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hotforge.core import HotforgeError, process, progress
from hotforge.core.cache import Cache
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.profiles import gcno
from hotforge.pgo.steps import Steps
from hotforge.pgo.toolchains.base import Listing, Toolchain
from hotforge.pgo.workloads.shell import Installed, Workload, counting_folder

_RUNTIME_ERROR = re.compile(r"^(libgcov profiling error|profiling:/|LLVM Profile Error).*", re.M)
_WAYS_TO_LOSE_COUNTS = "exec, SIGKILL, or os._exit in Python's main process"


class ProfileError(HotforgeError):
    """The project or its training cannot give a usable profile, whatever the flags."""


@dataclass(frozen=True)
class Profile:
    folder: Path
    functions: int
    """How many functions were instrumented."""
    notes: Sequence[str] = ()


def run(build: Installed, what: str, variables: Mapping[str, str]) -> None:
    """Run the training commands."""
    workload, log = build.workload, build.store.new_log("training")
    with (
        workload.exclusive_use(build.store),
        build.in_use() as running,
        running.serving(variables=variables),
    ):
        for command in workload.train:
            finished = running.run(
                command, running.monitor(traces=False), log=log, variables=variables
            )
            if complaint := _RUNTIME_ERROR.search(build.require_success(what, finished).stderr):
                raise ProfileError(
                    f"training could not save its profile: {complaint[0]}",
                    "keep GCOV_PREFIX and LLVM_PROFILE_FILE as hotforge sets them, "
                    "and check that the disk has room",
                )


def train(
    workload: Workload,
    toolchain: Toolchain,
    artifact: Artifact,
    listing: Listing,
    store: Cache,
    steps: Steps,
) -> Profile:
    @progress.stage(f"training ({toolchain.compiler})")
    def fill(folder: Path) -> None:
        with workload.installed(artifact, store) as build, counting_folder(store) as scratch:
            (scratch / "raw").mkdir()
            (scratch / "raw").chmod(0o777)
            (scratch / "events").touch()
            (scratch / "events").chmod(0o666)
            variables = toolchain.profiles.counting_into(scratch / "raw")
            variables["HOTFORGE_TRAINING_EVENTS"] = str(scratch / "events")
            run(build, "training on the instrumented build", variables)
            counts = _merged(toolchain, scratch / "raw", folder / "profile")
            on_load = _counts_of_loading(build, toolchain, scratch)
            loads, lost = _count_processes(scratch / "events")
        if not any(total > on_load.get(name, 0) * max(loads, 1) for name, total in counts.items()):
            raise _never_entered(artifact, loads, lost)
        gcno.complete(folder / "profile", listing.notes)
        (folder / "facts").write_text(f"{len(counts.keys() | on_load.keys())} {lost}")

    with store.heavy_work():
        folder = steps.folder("profile", (artifact.run_key(), workload.inputs), fill)
    functions, lost = map(int, (folder / "facts").read_text().split())
    notes = [f"{lost} training processes lost their counts ({_WAYS_TO_LOSE_COUNTS})"] * bool(lost)
    return Profile(folder / "profile", functions, notes)


def _merged(toolchain: Toolchain, raw: Path, profile: Path) -> dict[str, int]:
    profile.mkdir(exist_ok=True)
    toolchain.profiles.merge(raw, profile)
    return toolchain.profiles.counts(profile)


def _counts_of_loading(build: Installed, toolchain: Toolchain, scratch: Path) -> dict[str, int]:
    """The counts that merely loading the native code leaves, as by importing an extension."""
    if not (command := build.artifact.load_command()):
        return {}
    env = build.environment(toolchain.profiles.counting_into(scratch / "load-raw"))
    process.run(command, cwd=scratch, env=env, timeout=build.workload.timeout)
    return _merged(toolchain, scratch / "load-raw", scratch / "load-profile")


def _count_processes(events: Path) -> tuple[int, int]:
    """How many processes loaded the native code, and how many that had it saved no counts."""
    loaded, counting, saved = set(), set(), set()
    for record in os.fsdecode(events.read_bytes()).split("\0") if events.exists() else ():
        event, pid, parent = [*record.split(), "", "", ""][:3]
        if event == "loaded":
            loaded.add(pid)
        if event == "loaded" or (event == "forked" and parent in counting):
            counting.add(pid)
        if event == "saved":
            saved.add(pid)
    return len(loaded), len(counting - saved)


def _never_entered(artifact: Artifact, loads: int, lost: int) -> ProfileError:
    if lost:
        why = f"it ended without saving its counts ({_WAYS_TO_LOSE_COUNTS})"
        fix = "let every process that runs the native code end normally, or by SIGTERM"
    elif loads:
        why = "it imported the extension and called nothing in it"
        fix = "make --train call the extension, and not a pure-Python fallback"
    else:
        why, fix = "it did not load hotforge's build", artifact.how_to_run
    return ProfileError(f"training never entered the native code: {why}", fix)
