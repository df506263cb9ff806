"""`--tune` and the fixed recipes beside PGO by hand, on work that neither training nor search saw.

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
from collections.abc import Callable, Sequence
from pathlib import Path

import sources
from workloads import corpus

from hotforge.core import cache, files, process
from hotforge.pgo import toolchains
from hotforge.pgo.benchmark import metrics, race
from hotforge.pgo.sources import archives
from projects import BUILD_TOOLS, PROJECTS

HERE = Path(__file__).resolve().parent
WORK = HERE.parent / "build/benchmarks/tuning"
SOURCES = WORK.with_name("sources")
GCC_BY_HAND = {"by hand": "", "by hand, LTO": "-flto=auto -fno-semantic-interposition -fno-plt"}


class Trial:
    """Every build of one project, each installed in a folder of its own."""

    def __init__(self, name: str, folder: Path, work: Path) -> None:
        self.name, self.project, self.work = name, PROJECTS[name], work
        self.archive, self.folder = max(folder.glob(self.project.source)), work / name
        self.is_rust = self.project.system in ("cargo", "maturin")
        self.metric = "stdout" if self.project.work.startswith("python") else "cpu"
        self.labels: list[str] = []

    def shell(self, line: str, cwd: Path, label: str, **variables: str) -> process.Finished:
        top = self.folder / label
        env = os.environ | {
            "PATH": f"{top}/bin:{self.work}/tools/bin:{os.environ['PATH']}",
            "LD_LIBRARY_PATH": f"{top}/bin:{top}/lib",
            "PYTHONPATH": f"{top}/site",
            "OPENBLAS_NUM_THREADS": "1",
        }
        return process.run(process.shell(line), cwd=cwd, env=env | variables).check(line)

    def run(self, label: str, phase: str) -> process.Finished:
        line = self.project.work.format(phase)
        quiet = line if self.metric == "stdout" else f"({line}) >/dev/null"
        return self.shell(quiet, self.work / "data", label)

    def is_new(self, label: str) -> bool:
        self.labels.append(label)
        return not (self.folder / label / "done").exists()

    def install(self, label: str, artifact: Path) -> None:
        files.remove_tree(top := self.folder / label)
        if wheel := next(artifact.glob("*.whl"), None):
            shutil.unpack_archive(wheel, top / "site", "zip")
        else:
            shutil.copytree(artifact, top, symlinks=True)

    def build(self, label: str, **variables: str) -> str:
        """Always in the same place, so that the compiler finds its profile."""
        for name in ("tree", "out"):
            files.remove_tree(self.folder / name)
        (out := self.folder / "out").mkdir(parents=True)
        tree = archives.unpack(self.archive, self.folder / "tree")
        if variables.get("PGO"):
            train = f"cd {shlex.quote(str(self.work))}/data && {self.project.work.format('train')}"
            text = (tree / "pyproject.toml").read_text()
            setting = f"[tool.maturin]\npgo-command = {json.dumps(train)}"
            (tree / "pyproject.toml").write_text(text.replace("[tool.maturin]", setting))
        variables = {"OUT": str(out), "JOBS": str(os.cpu_count()), "CC": "gcc"} | variables
        finished = self.shell(self.project.by_hand, tree, "none", **variables)
        self.install(label, out)
        return finished.stdout + finished.stderr

    def with_gcc(self, label: str, flags: str) -> None:
        files.remove_tree(profile := self.folder / "profile")
        for stage in ("generate", "use"):
            both = f"{flags} -fprofile-{stage}={profile}"
            said = self.build(label, CC=f"gcc {both}", CXX=f"g++ {both}", LDFLAGS=both)
            if stage == "generate":
                self.run(label, "train")
        if re.search(rf"{self.project.hot}.*-Wmissing-profile", said) or not profile.exists():
            sys.exit(f"{self.name}: gcc missed the profile of {self.project.hot}")

    def with_rustc(self, label: str) -> None:
        """The steps of the rustc book, which are those of cargo-pgo."""
        files.remove_tree(profile := self.folder / "profile")
        self.build(label, RUSTFLAGS=f"-Cprofile-generate={profile}")
        self.run(label, "train")
        self.shell("llvm-profdata merge -o merged *.profraw", profile, "none")
        self.build(label, RUSTFLAGS=f"-Cprofile-use={profile}/merged")

    def peers(self) -> list[str]:
        for_rust = ["maturin --pgo" if self.project.system == "maturin" else "by hand"]
        labels = for_rust if self.is_rust else list(GCC_BY_HAND)
        for label in filter(self.is_new, ["plain", *labels]):
            if label in ("plain", "maturin --pgo"):
                self.build(label, PGO="" if label == "plain" else "--pgo")
            elif self.is_rust:
                self.with_rustc(label)
            else:
                self.with_gcc(label, GCC_BY_HAND[label])
            (self.folder / label / "done").touch()
        return labels

    def hotforge(self, label: str, *flags: str) -> None:
        if not self.is_new(label):
            return
        train, select = (self.project.work.format(phase) for phase in ("train", "select"))
        command = [sys.executable, "-m", "hotforge.cli", "pgo.build", "--source", str(self.archive)]
        command += ["--train", train, "--eval", select, "--metric", self.metric, "--json"]
        command += [f"--requires={each}" for each in self.project.needs]
        files.remove_tree(out := self.folder / f"dist {label}")
        argv = [*command, "--out", str(out), *self.project.flags, *flags]
        env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        finished = process.run(argv, cwd=self.work / "data", env=env, log=self.folder / "log")
        result = json.loads(finished.stdout)
        if not result.get("artifact"):  # hotforge delivered nothing, so the user keeps the plain.
            print(self.name, label, result["error"]["cause"], file=sys.stderr)
        artifact = Path(result.get("artifact") or self.folder / "plain")
        self.install(label, artifact if artifact.is_dir() else out)
        (self.folder / label / "done").write_text(finished.stdout)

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


def measure(trial: Trial, clang: str, minutes: float, rounds: int) -> dict[str, float]:
    peers = trial.peers()
    others = {"gcc": "--compiler gcc", "gcc, LTO": "--compiler gcc --lto"}
    others["clang, no LTO"] = f"--compiler {clang} --cflags=-fno-lto"
    recipes = ({"no LTO": "--cflags=-Clto=false"} if trial.is_rust else others) | {"default": ""}
    for label, flags in recipes.items():
        trial.hotforge(label, *flags.split(), "--budget", "0.01")
    trial.hotforge("tuned", "--tune", "--budget", str(minutes))
    gain = trial.race(rounds)
    speeds = {"peer": max(gain("plain", label) for label in peers)}
    speeds |= {label: gain("plain", label) for label in (*recipes, "tuned")}
    for own in ("default", "tuned"):
        speeds[f"{own} over peer"] = min(gain(label, own) for label in peers)
    return speeds


def show(results: dict[str, dict[str, float]]) -> None:
    columns = list(next(iter(results.values())))
    means = {c: statistics.geometric_mean(row[c] for row in results.values()) for c in columns}
    print(f"\n| Project | {' | '.join(columns)} |\n{'| --- ' * (len(columns) + 1)}|")
    for name, row in (results | {"Geometric mean": means}).items():
        print(f"| {name} | {' | '.join(f'{row[c]:.2f}' for c in columns)} |")


def prepare(work: Path, build_tools: Sequence[str]) -> None:
    """Write the workloads' data, and make the venv that builds by hand."""
    if not (work / "tools").exists():
        corpus.write(shutil.copytree(HERE / "workloads", work / "data", dirs_exist_ok=True))
        process.run([sys.executable, "-m", "venv", work / "tools"]).check()
        if build_tools:
            process.run([work / "tools/bin/pip", "install", "--upgrade", *build_tools]).check()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="*", default=list(PROJECTS))
    parser.add_argument("--work", type=Path, default=WORK)
    parser.add_argument("--clang", default="clang-19")
    parser.add_argument("--minutes", type=float, default=2.5)
    parser.add_argument("--rounds", type=int, default=31)
    args = parser.parse_args()
    work = args.work.resolve()
    os.environ["HOTFORGE_CACHE_DIR"] = str(work / "cache")
    folder = sources.download(args.projects, SOURCES)
    prepare(work, BUILD_TOOLS)
    if not (link := work / "tools/bin/llvm-profdata").exists():  # The peers use its plain name.
        link.symlink_to(os.path.realpath(str(toolchains.find("rustc", work).profdata_tool)))
    tables: dict[bool, dict[str, dict[str, float]]] = {}
    for name in args.projects:
        trial = Trial(name, folder, work)
        row = measure(trial, args.clang, args.minutes, args.rounds)
        tables.setdefault(trial.is_rust, {})[f"{name} ({trial.project.system})"] = row
        print(name, {label: round(value, 3) for label, value in row.items()}, file=sys.stderr)
    for table in tables.values():
        show(table)


if __name__ == "__main__":
    main()
