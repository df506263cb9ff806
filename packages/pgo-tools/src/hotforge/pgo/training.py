"""Runs the training commands on the instrumented build, and makes sure that they counted."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from hotforge.core import HotforgeError, cache, files, process
from hotforge.pgo import assets, inputs, installation, venvs
from hotforge.pgo.comparison import fix_for
from hotforge.pgo.pep517 import Built
from hotforge.pgo.plan import Plan
from hotforge.pgo.toolchains import gcno

_RUNTIME_ERROR = re.compile(r"^(libgcov profiling error|profiling:/|LLVM Profile Error).*", re.M)
_LOST = "os._exit in the main process, exec or SIGKILL"


@dataclass(frozen=True)
class Profile:
    folder: Path
    functions: int
    notes: Sequence[str] = ()


def train(plan: Plan, store: cache.Cache, built: Built) -> Profile:
    """A cached profile stands while all that its training read is unchanged."""
    template = venvs.template(plan, store, plan.requires, beside=built.wheel)
    hook = files.file_digest(assets.FOLDER / "venv_hook.py")
    key = cache.key(built.key, template.name, plan.train, plan.cwd, hook)
    trained = []

    def fill(folder: Path) -> None:
        _train(plan, store, built, folder)
        trained.append(folder)

    while True:
        entry = store.entry("profile", key, fill)
        facts = json.loads((entry / "facts.json").read_text())
        state = inputs.Inputs(**facts["inputs"]).state(plan)
        if trained or state == facts["state"]:
            return Profile(entry / "profile", facts["functions"], facts["notes"])
        key = cache.key(key, state)


def _train(plan: Plan, store: cache.Cache, built: Built, folder: Path) -> None:
    toolchain, log = plan.toolchain, store.new_log("training")
    with installation.installed(built.wheel, plan, store) as build, store.scratch() as scratch:
        env = build.environment() | toolchain.counting_into(scratch / "raw")
        env["HOTFORGE_TRAINING_EVENTS"] = str(scratch / "events")
        for command in plan.train:
            finished = process.run(
                process.shell(command), cwd=plan.cwd, env=env, timeout=plan.method.timeout, log=log
            )
            finished.check("training", fix_for(finished))
            if complaint := _RUNTIME_ERROR.search(finished.stderr):
                raise HotforgeError(
                    f"training could not save its profile: {complaint[0]}",
                    "keep GCOV_PREFIX and LLVM_PROFILE_FILE as hotforge sets them, "
                    "and check that the disk has room",
                )
        events = _events(scratch / "events")
        counts = _merged(plan, scratch / "raw", folder / "profile")
        on_import = _import_only(plan, build, scratch)
    notes = built.wheel.path.with_name("notes")
    gcno.save(folder / "profile", lambda counters: notes / f"{counters.stem}.gcno")

    loads, lost = _processes(events)
    _require_entered(counts, on_import, loads, lost, log)
    read = inputs.collect(plan, events)
    facts = {
        "functions": len(counts.keys() | on_import.keys()),
        "notes": [f"{lost} training processes lost their counts ({_LOST})"] if lost else [],
        "inputs": asdict(read),
        "state": read.state(plan),
    }
    (folder / "facts.json").write_text(json.dumps(facts))


def _merged(plan: Plan, raw: Path, profile: Path) -> dict[str, int]:
    profile.mkdir()
    plan.toolchain.merge(raw, profile)
    return plan.toolchain.counts(profile)


def _import_only(plan: Plan, build: installation.Installation, scratch: Path) -> dict[str, int]:
    """The counts that a mere import of every extension module leaves."""
    process.run(
        ["python", "-I", assets.FOLDER / "import_all.py", *build.wheel.extension_modules()],
        cwd=scratch,
        env=build.environment() | plan.toolchain.counting_into(scratch / "import-raw"),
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


def _require_entered(
    counts: Mapping[str, int], on_import: Mapping[str, int], loads: int, lost: int, log: Path
) -> None:
    if any(count > on_import.get(name, 0) * max(loads, 1) for name, count in counts.items()):
        return
    if lost:
        why = f"it ended without saving its counts ({_LOST})"
        fix = "let every process that calls the extension end normally, or by SIGTERM"
    elif loads:
        why = "it imported the extension and called nothing in it"
        fix = "make --train call the extension, and not a pure-Python fallback"
    else:
        why = "it did not load hotforge's build of the extension"
        fix = "start Python as plain `python`, and switch off any pure-Python fallback"
    raise HotforgeError(f"training never entered the native code: {why}\nLog: {log}", fix)
