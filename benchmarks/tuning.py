"""The default build, and `--tune`, beside PGO by hand, on work that neither of them saw.

Finished builds stay in --work, so a second run repeats only what is missing, and the timing.
"""

import argparse
import json
import os
import random
import re
import shlex
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import sources
from workloads import corpus

from hotforge.core import cache, files, process
from hotforge.pgo import toolchains
from hotforge.pgo.benchmark import metrics, race
from hotforge.pgo.monitor.launcher import Monitor
from hotforge.pgo.sources import archives
from hotforge.pgo.toolchains.c_family import LENIENT
from projects import BUILD_TOOLS, HELD_OUT, IN_OWN_CODE, PROGRAMS, PROJECTS, WHEELS, Project

HERE = Path(__file__).resolve().parent
WORK = HERE.parent / "build/benchmarks/tuning"
_LTO = "-fno-semantic-interposition -fno-plt -flto"
GCC_BY_HAND = {"by hand": "", "by hand, LTO": f"{_LTO}=auto"}
CLANG_BY_HAND = {"clang by hand": "", "clang by hand, LTO": _LTO}
PUBLISHED = "published"
WITHOUT_PUBLISHED_WHEELS = ("scikit-fmm",)
_STAGES = {
    "comparing": "comparison",
    "building": "plain build.*|the project's build, again",
}


class Trial:
    """Every build of one project, each installed in a folder of its own."""

    def __init__(self, name: str, project: Project, archive: Path, work: Path) -> None:
        self.name, self.project, self.work = name, project, work
        self.archive, self.folder = archive, work / name
        self.metric = "stdout" if project.work.startswith("python packages.py") else "cpu"
        self.labels: list[str] = []
        self.folder.mkdir(parents=True, exist_ok=True)

    def environment(self, label: str) -> dict[str, str]:
        top = self.folder / label
        return os.environ | {
            "PATH": f"{top}/bin:{self.work}/tools/bin:{os.environ['PATH']}",
            "LD_LIBRARY_PATH": f"{top}/bin:{top}/lib",
            "PYTHONPATH": f"{top}/site",
            "OPENBLAS_NUM_THREADS": "1",
        }

    def shell(self, line: str, cwd: Path, label: str, **variables: str) -> process.Finished:
        env = self.environment(label) | variables
        return process.run(process.shell(line), cwd=cwd, env=env).check(line)

    def peak_memory(self, label: str) -> int:
        command = process.shell(self.project.work.format("held-out"))
        with cache.opened() as store:
            monitor = Monitor(store, traces=False)
            monitor.run(
                command, cwd=self.work / "data", env=self.environment(label), log=None
            ).check()
        return monitor.usage.peak_memory

    def choice(self, label: str) -> str:
        """The compiler and the remedies that hotforge chose."""
        result = self.result(label)
        chosen = (
            each["name"] for each in result.get("candidates", ()) if each["status"] == "chosen"
        )
        return str(next(chosen, result.get("compiler", "nothing"))).removesuffix(", default")

    def run(self, label: str, phase: str) -> process.Finished:
        line = self.project.work.format(phase)
        quiet = line if self.metric == "stdout" else f"({line}) >/dev/null"
        return self.shell(quiet, self.work / "data", label)

    def is_new(self, label: str) -> bool:
        self.labels.append(label)
        return not (self.folder / label / "done").exists()

    def finish(self, label: str, result: dict[str, Any], started: float) -> None:
        seconds = time.monotonic() - started
        (self.folder / label / "done").write_text(json.dumps(result | {"seconds": seconds}))

    def result(self, label: str) -> dict[str, Any]:
        return dict(json.loads((self.folder / label / "done").read_text()))

    def cost(self, peer: str) -> float:
        """A default run's wall time over the peer's. Each has one comparison."""
        own = self.result("default")
        by_hand = self.result("plain")["seconds"] + self.result(peer)["seconds"]
        return float(own["seconds"] / (by_hand + sum(own["comparing"])))

    def install(self, label: str, artifact: Path) -> None:
        files.remove_tree(top := self.folder / label)
        if wheel := next(artifact.glob("*.whl"), None):
            shutil.unpack_archive(wheel, top / "site", "zip")
        else:
            shutil.copytree(artifact, top, symlinks=True)

    @property
    def training(self) -> str:
        return f"cd {shlex.quote(str(self.work))}/data && {self.project.work.format('train')}"

    def build(self, label: str, line: str = "", **variables: str) -> str:
        """Always in the same place, so that the compiler finds its profile."""
        for name in ("tree", "out"):
            files.remove_tree(self.folder / name)
        (out := self.folder / "out").mkdir(parents=True)
        tree = archives.unpack(self.archive, self.folder / "tree")
        if variables.get("PGO"):
            text = (tree / "pyproject.toml").read_text()
            setting = f"[tool.maturin]\npgo-command = {json.dumps(self.training)}"
            (tree / "pyproject.toml").write_text(text.replace("[tool.maturin]", setting))
        variables = {"OUT": str(out), "JOBS": str(os.cpu_count()), "CC": "gcc"} | variables
        finished = self.shell(line or self.project.by_hand, tree, "none", **variables)
        self.install(label, out)
        return finished.stdout + finished.stderr

    def with_gcc(self, label: str, flags: str) -> None:
        files.remove_tree(profile := self.folder / "profile")
        for stage in ("generate", "use"):
            both = f"{flags} -fprofile-correction -fprofile-{stage}={profile}"
            said = self.build(label, CC=f"gcc {both}", CXX=f"g++ {both}", LDFLAGS=both)
            if stage == "generate":
                self.run(label, "train")
        if re.search(rf"{self.project.hot}.*-Wmissing-profile", said) or not profile.exists():
            sys.exit(f"{self.name}: gcc missed the profile of {self.project.hot}")

    def with_clang(self, label: str, flags: str) -> None:
        files.remove_tree(profile := self.folder / "profile")
        clang = toolchains.find("clang")
        for stage in ("generate", "use"):
            both = f"{flags} -Qunused-arguments -fprofile-{stage}={profile}"
            for_c = " ".join([clang.compiler.cc, both, *LENIENT])
            # libtool would drop that flag from a link.
            linker = {"CCC_OVERRIDE_OPTIONS": "# +-fuse-ld=lld"} if flags else {}
            linker["BARE_CC"] = clang.compiler.cc
            self.build(
                label,
                CC=for_c,
                CXX=f"{clang.compiler.cxx} {both} -Wno-register",
                LDFLAGS=both,
                **linker,
            )
            if stage == "generate":
                self.run(label, "train")
                merge = [str(clang.profiles.llvm_profdata), "merge", "-o", "default.profdata"]
                process.run([*merge, *profile.glob("*.profraw")], cwd=profile).check()

    def published(self) -> None:
        if self.is_new(PUBLISHED):
            pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
            process.run([*pip, "--dest", self.folder / "index", self.project.archive.name]).check()
            self.install(PUBLISHED, self.folder / "index")
            self.finish(PUBLISHED, {}, time.monotonic())

    def peers(self, for_c: Sequence[str] = (*GCC_BY_HAND, *CLANG_BY_HAND)) -> list[str]:
        """The plain build, and those with a profile by hand."""
        labels = ["maturin --pgo"] if self.project.system == "maturin" else list(for_c)
        for label in filter(self.is_new, ["plain", *labels]):
            started = time.monotonic()
            if label in ("plain", "maturin --pgo"):
                self.build(label, PGO="" if label == "plain" else "--pgo")
            elif label in CLANG_BY_HAND:
                self.with_clang(label, CLANG_BY_HAND[label])
            else:
                self.with_gcc(label, GCC_BY_HAND[label])
            self.finish(label, {}, started)
        return labels

    def hotforge(self, label: str, *flags: str, program: str = "-mhotforge.cli") -> None:
        if not self.is_new(label):
            return
        train, select = (self.project.work.format(phase) for phase in ("train", "select"))
        command = [sys.executable, program, "pgo.build", "--source", str(self.archive)]
        command += ["--train", train, "--eval", select, "--metric", self.metric, "--json"]
        command += [f"--requires={each}" for each in self.project.needs]
        files.remove_tree(out := self.folder / f"dist {label}")
        argv = [*command, "--out", str(out), *self.project.flags, *flags]
        env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        env["HOTFORGE_CACHE_DIR"] = str(self.folder / "cache")
        started = time.monotonic()
        finished = process.run(argv, cwd=self.work / "data", env=env, log=self.folder / "log")
        result = json.loads(finished.stdout)
        for key, stage in _STAGES.items():
            times = re.findall(rf"(?m)^(?:{stage}): done in ([\d.]+) s", finished.stderr)
            result[key] = list(map(float, times))
        if not result.get("artifact"):  # hotforge delivered nothing, so the user keeps the plain.
            print(self.name, label, result["error"]["cause"], file=sys.stderr)
        artifact = Path(result.get("artifact") or self.folder / "plain")
        self.install(label, artifact if artifact.is_dir() else out)
        self.finish(label, result, started)

    def exported(self, label: str) -> None:
        """Build by hand with the files that `pgo.export` writes for the default build."""
        if not self.is_new(label):
            return
        bundle = self.result("default")["profile"]
        export = [sys.executable, "-m", "hotforge.cli", "pgo.export", "--profile", bundle]
        self.build(
            label, f"{shlex.join(export)} && . pgo/env.sh && {self.project.by_hand}", CC="cc"
        )
        (self.folder / label / "done").touch()

    def race(self, rounds: int) -> Callable[[str, str], float]:
        """Returns how many times as fast as the first build the second is."""
        times: dict[str, list[float]] = {label: [] for label in self.labels}
        with cache.opened() as store, store.exclusive_timing():
            for _ in range(rounds):
                for label in random.sample(self.labels, len(self.labels)):
                    run = self.run(label, "held-out")
                    is_printed = self.metric == "stdout"
                    times[label].append(
                        metrics.last_number(run.stdout).value if is_printed else run.cpu
                    )
        return lambda slow, fast: race.gain(times[slow], times[fast])


def measure(trial: Trial, minutes: float, rounds: int, exports: bool) -> dict[str, float]:
    peers = trial.peers()
    if is_published := trial.name in WHEELS and trial.name not in WITHOUT_PUBLISHED_WHEELS:
        trial.published()
    trial.hotforge("default", "--budget", "20s", "--no-tests")
    if minutes:
        trial.hotforge("tuned", "--tune", "--budget", f"{minutes}m")
    if exports:
        trial.exported("exported")
    gain, builds = trial.race(rounds), trial.result("default")["building"]
    row = {
        "By hand": gain("plain", peers[0]),
        "Default": gain("plain", "default"),
        "Over the best by hand": min(gain(label, "default") for label in peers),
        "Memory over plain": trial.peak_memory("default") / trial.peak_memory("plain"),
        "Cost": trial.cost(peers[0]),
        "Plain build over a bare one": builds[0] / trial.result("plain")["seconds"],
        "Runs of the build": len(builds),
    }
    row |= {"Over PyPI's": gain(PUBLISHED, "default")} if is_published else {}
    row |= {"Exported over default": gain("default", "exported")} if exports else {}
    return row | {"`--tune` over default": gain("default", "tuned")} if minutes else row


def show(results: dict[str, dict[str, float]]) -> None:
    rows = results.values()
    columns = list(dict.fromkeys(column for row in rows for column in row))
    means = {c: statistics.geometric_mean(row[c] for row in rows if c in row) for c in columns}
    print(f"\n| Project | {' | '.join(columns)} |\n{'| --- ' * (len(columns) + 1)}|")
    for name, row in (results | {"Geometric mean": means}).items():
        print(f"| {name} | {' | '.join(f'{row[c]:.2f}' if c in row else '' for c in columns)} |")


def prepare(work: Path, build_tools: Sequence[str]) -> None:
    """Write the workloads' data, make the venv that builds by hand, and turn ccache off."""
    os.environ["CCACHE_DISABLE"] = "1"  # Meson would find an earlier run's objects.
    if not (work / "tools").exists():
        corpus.write(shutil.copytree(HERE / "workloads", work / "data", dirs_exist_ok=True))
        process.run([sys.executable, "-m", "venv", work / "tools"]).check()
        if build_tools:
            process.run([work / "tools/bin/pip", "install", "--upgrade", *build_tools]).check()


def link_profdata(work: Path) -> None:
    """Rust's peers look for this name."""
    if not (link := work / "tools/bin/llvm-profdata").exists():
        found = toolchains.find("rustc", work).profiles.llvm_profdata
        link.symlink_to(os.path.realpath(str(found)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="*", default=list(PROJECTS))
    parser.add_argument("--work", type=Path, default=WORK)
    parser.add_argument("--minutes", type=float, default=0, help="also run --tune for so long")
    parser.add_argument("--export", action="store_true", help="also build from pgo.export")
    parser.add_argument("--peers-only", action="store_true", help="only make the builds by hand")
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    work = args.work.resolve()
    os.environ["HOTFORGE_CACHE_DIR"] = str(work / "cache")
    archives = sources.of_projects(args.projects)
    prepare(work, BUILD_TOOLS)
    if any(PROJECTS[name].system == "maturin" for name in args.projects):
        link_profdata(work)
    groups = PROGRAMS, IN_OWN_CODE, HELD_OUT, WHEELS
    tables: dict[int, dict[str, dict[str, float]]] = {}
    for name in args.projects:
        trial = Trial(name, PROJECTS[name], archives[name], work)
        if args.peers_only:
            trial.peers()
            continue
        row = measure(trial, args.minutes, args.rounds, args.export)
        choice = trial.choice("tuned" if args.minutes else "default")
        title = f"{name} ({trial.project.system}): {choice}"
        tables.setdefault([name in each for each in groups].index(True), {})[title] = row
        print(title, {label: round(value, 3) for label, value in row.items()}, file=sys.stderr)
    for table in tables.values():
        show(table)


if __name__ == "__main__":
    main()
