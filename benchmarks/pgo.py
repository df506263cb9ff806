"""hotforge beside PGO by hand, both with gcc, and PyPI's wheel, in one run."""

import argparse
import json
import os
import random
import resource
import shlex
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hotforge.pgo.benchmark import stats
from hotforge.pgo.sources import archives

PACKAGES = ["regex==2026.12.23", "ujson==6.1.0", "msgpack==1.2.4", "simplejson==4.3.0"]
PIP = [sys.executable, "-m", "pip", "-q"]
LTO = "-flto -fno-semantic-interposition -fno-plt"
BY_HAND = {"PGO by hand": "", "PGO and LTO by hand": LTO}


def run(*command: str | Path, **variables: str) -> str:
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{shlex.join(map(str, command))}\n{done.stdout}{done.stderr}")
    return done.stdout


class Trial:
    """Every build of one package."""

    def __init__(self, requirement: str, workloads: Path, folder: Path) -> None:
        self.name = requirement.partition("==")[0]
        self.requirement, self.workloads, self.folder = requirement, workloads, folder
        self.pythons: dict[str, Path] = {}
        self.costs: dict[str, tuple[float, float]] = {}
        run(*PIP, "download", "--no-deps", "--no-binary", self.name, "-d", folder, requirement)
        self.sdist = next(folder.glob("*.tar.gz"))

    @contextmanager
    def timed(self, label: str) -> Iterator[None]:
        def clocks() -> tuple[float, float]:
            return time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

        wall, cpu = clocks()
        yield
        self.costs[label] = (clocks()[0] - wall, clocks()[1] - cpu)

    def install(self, wheel: str | Path) -> Path:
        venv = Path(tempfile.mkdtemp(dir=self.folder))
        run(sys.executable, "-m", "venv", "--without-pip", venv)
        run(*PIP, "--python", venv / "bin/python", "install", "--no-deps", wheel)
        return venv / "bin/python"

    def pip_wheel(self, tree: Path, flags: str | None) -> Path:
        """In one tree throughout, so that gcc finds its profile, and with Python's flags kept."""
        out = Path(tempfile.mkdtemp(dir=self.folder))
        run("rm", "-rf", tree / "build")
        both = f"{sysconfig.get_config_var('CFLAGS')} {flags}"
        env = {} if flags is None else {"CFLAGS": both, "CXXFLAGS": both, "LDFLAGS": flags}
        run(*PIP, "wheel", "--no-deps", "--no-cache-dir", "-w", out, tree, **env)
        return next(out.glob("*.whl"))

    def by_hand(self) -> None:
        tree = archives.unpack(self.sdist, self.folder / "tree")
        with self.timed("plain"):
            plain = self.pip_wheel(tree, None)
        self.pythons["plain"] = self.install(plain)
        self.pythons["PyPI's wheel"] = self.install(self.requirement)
        for label, flags in BY_HAND.items():
            profile = tempfile.mkdtemp(dir=self.folder)
            with self.timed(label):
                python = self.install(self.pip_wheel(tree, f"{flags} -fprofile-generate={profile}"))
                run(python, self.workloads, self.name, "train")
                use = f"{flags} -fprofile-use={profile} -Werror=missing-profile"
                wheel = self.pip_wheel(tree, use)
            self.pythons[label] = self.install(wheel)

    def hotforge(self, label: str, flags: list[str], cache: Path) -> None:
        """The comparison is cut to its least, since the by-hand time has none."""
        script = f"python {shlex.quote(str(self.workloads))} {self.name}"
        with self.timed(label):
            result = run(
                *(sys.executable, "-m", "hotforge.cli", "pgo.build", "--source", self.sdist),
                *("--train", f"{script} train", "--eval", f"{script} eval", "--budget", "0.01"),
                *("--out", tempfile.mkdtemp(dir=self.folder), "--json", *flags),
                HOTFORGE_CACHE_DIR=str(cache),
                CC="gcc",
            )
        self.pythons[label] = self.install(json.loads(result)["artifact"])

    def race(self, rounds: int) -> dict[str, list[float]]:
        times: dict[str, list[float]] = {label: [] for label in self.pythons}
        for _ in range(rounds):
            for label in random.sample(list(times), len(times)):
                output = run(self.pythons[label], self.workloads, self.name, "eval")
                times[label].append(float(output.split()[-1]))
        return times


def measure(trial: Trial, variants: list[str], rounds: int) -> tuple[dict[str, str], ...]:
    cache = trial.folder / "cache"
    trial.by_hand()
    trial.hotforge("hotforge", [], cache)
    for variant in variants:
        trial.hotforge(f"hotforge `{variant}`", shlex.split(variant), cache)
    times = trial.race(rounds)

    def ratios(slow: str, fast: str) -> list[float]:
        return [a / b for a, b in zip(times[slow], times[fast], strict=True)]

    gain = {label: statistics.median(ratios("plain", label)) for label in times}
    speed = {label: f"{gain[label]:.2f}" for label in times if label != "plain"}
    against = stats.estimate(ratios(max(BY_HAND, key=gain.__getitem__), "hotforge"))
    spread = " ({:.2f} to {:.2f})".format(*against.interval) if against.interval else ""
    speed["hotforge over the better by hand"] = f"{against.speedup:.2f}{spread}"

    hand = [a + b for a, b in zip(trial.costs["plain"], trial.costs["PGO by hand"], strict=True)]
    wall, cpu = trial.costs["hotforge"]
    cost = {
        "By hand": f"{hand[0]:.0f} s",
        "hotforge": f"{wall:.0f} s",
        "Wall ratio": f"{wall / hand[0]:.2f}",
        "CPU ratio": f"{cpu / hand[1]:.2f}",
    }
    return speed, cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", default=PACKAGES, metavar="NAME==VERSION")
    parser.add_argument("--rounds", type=int, default=41)
    default = Path(__file__).parents[1] / "examples/workloads.py"
    parser.add_argument("--workloads", type=Path, default=default)
    parser.add_argument("--variant", action="append", default=[], help="such as --variant=--lto")
    args = parser.parse_args()
    results = {}
    for requirement in args.packages:
        with tempfile.TemporaryDirectory() as folder:
            trial = Trial(requirement, args.workloads.resolve(), Path(folder))
            results[requirement] = measure(trial, args.variant, args.rounds)
        print(requirement, results[requirement], file=sys.stderr)
    for table in zip(*results.values(), strict=True):
        print(f"\n| | {' | '.join(results)} |\n{'| --- ' * (len(results) + 1)}|")
        for label in table[0]:
            print(f"| {label} | {' | '.join(column[label] for column in table)} |")


if __name__ == "__main__":
    main()
