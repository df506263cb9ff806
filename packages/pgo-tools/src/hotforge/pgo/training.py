"""Runs the training commands on the instrumented build, and makes sure that they counted."""

import json
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from hotforge.core import HotforgeError, cache, files, process, progress
from hotforge.pgo import assets, commands, inputs, installation
from hotforge.pgo.building import Built, Project
from hotforge.pgo.plan import Plan
from hotforge.pgo.toolchains import gcno
from hotforge.pgo.wheels import Wheel

_RUNTIME_ERROR = re.compile(r"^(libgcov profiling error|profiling:/|LLVM Profile Error).*", re.M)
_LOST = "_exit in the main process, exec or SIGKILL"


@dataclass(frozen=True)
class Profile:
    folder: Path
    functions: int
    notes: Sequence[str] = ()


def train(project: Project, built: Built, first: Profile | None = None) -> Profile:
    """A cached profile stands while all that its training read is unchanged.

    Only Python tells what it reads, so the profile of an install tree stands for one run.
    """
    plan, store = project.plan, project.store
    trained = []

    @progress.stage("training")
    def fill(folder: Path) -> None:
        if first:
            shutil.copytree(first.folder, folder / "profile")
        _train(project, built, folder)
        trained.append(folder)

    with store.heavy_work():
        packages = installation.packages(built.artifact, plan, store)
        hook = files.file_digest(assets.FOLDER / "venv_hook.py")
        watcher = hook if isinstance(built.artifact, Wheel) else project.run
        key = cache.key(built.key, packages and packages.name, plan.train, plan.cwd, watcher)
        while True:
            entry = store.entry("profile", key, fill)
            facts = json.loads((entry / "facts.json").read_text())
            state = inputs.Inputs(**facts["inputs"]).state(plan)
            if trained or state == facts["state"]:
                functions = first.functions if first else facts["functions"]
                return Profile(entry / "profile", functions, facts["notes"])
            key = cache.key(key, state)


def _train(project: Project, built: Built, folder: Path) -> None:
    plan, store, log = project.plan, project.store, project.store.new_log("training")
    with installation.installed(built.artifact, plan, store) as build, store.scratch() as scratch:
        env = build.environment() | plan.recipe.toolchain.counting_into(scratch / "raw")
        env["HOTFORGE_TRAINING_EVENTS"] = str(scratch / "events")
        errors = commands.run(project, "training", plan.train, env, log)
        if complaint := _RUNTIME_ERROR.search(errors):
            raise HotforgeError(
                f"training could not save its profile: {complaint[0]}",
                "keep GCOV_PREFIX and LLVM_PROFILE_FILE as hotforge sets them, "
                "and check that the disk has room",
            )
        events = _events(scratch / "events")
        counts = _merged(plan, scratch / "raw", folder / "profile")
        on_import = {}
        if isinstance(built.artifact, Wheel):
            on_import = _import_only(plan, built.artifact, build.environment(), scratch)
    gcno.save(folder / "profile", lambda counters: built.folder / "notes" / f"{counters.stem}.gcno")

    loads, lost = _processes(events)
    if not any(count > on_import.get(name, 0) * max(loads, 1) for name, count in counts.items()):
        raise _never_entered(plan, loads, lost, log)
    read = inputs.collect(plan, events)
    facts = {
        "functions": len(counts.keys() | on_import.keys()),
        "notes": [f"{lost} training processes lost their counts ({_LOST})"] if lost else [],
        "inputs": asdict(read),
        "state": read.state(plan),
    }
    (folder / "facts.json").write_text(json.dumps(facts))


def _merged(plan: Plan, raw: Path, profile: Path) -> dict[str, int]:
    profile.mkdir(exist_ok=True)
    plan.recipe.toolchain.merge(raw, profile)
    return plan.recipe.toolchain.counts(profile)


def _import_only(plan: Plan, wheel: Wheel, env: dict[str, str], scratch: Path) -> dict[str, int]:
    """The counts that a mere import of every extension module leaves."""
    process.run(
        ["python", "-I", assets.FOLDER / "import_all.py", *wheel.extension_modules()],
        cwd=scratch,
        env=env | plan.recipe.toolchain.counting_into(scratch / "import-raw"),
        timeout=plan.method.timeout,
    )
    return _merged(plan, scratch / "import-raw", scratch / "import-profile")


def _events(path: Path) -> list[tuple[str, str]]:
    records = os.fsdecode(path.read_bytes()).split("\0") if path.exists() else []
    return [record.partition(" ")[::2] for record in records]


def _processes(events: Sequence[tuple[str, str]]) -> tuple[int, int]:
    """How many processes loaded the native code, and how many that had it saved no counts."""
    loaded, counting, saved = set(), set(), set()
    for event, subject in events:
        pid, _, parent = subject.partition(" ")
        if event == "loaded":
            loaded.add(pid)
        if event == "loaded" or (event == "forked" and parent in counting):
            counting.add(pid)
        if event == "saved":
            saved.add(pid)
    return len(loaded), len(counting - saved)


def _never_entered(plan: Plan, loads: int, lost: int, log: Path) -> HotforgeError:
    if lost:
        why = f"it ended without saving its counts ({_LOST})"
        fix = "let every process that runs the native code end normally, or by SIGTERM"
    elif loads:
        why = "it imported the extension and called nothing in it"
        fix = "make --train call the extension, and not a pure-Python fallback"
    else:
        why, fix = "it did not load hotforge's build", commands.how_to_reach(plan)
    return HotforgeError(f"training never entered the native code: {why}\nLog: {log}", fix)
