"""Wheels to publish, beside PyPI's: their tags, files, metadata, checks, tests, speed and cost."""

import argparse
import email
import os
import re
import sys
import zipfile
from pathlib import Path

import sources
import tuning

from hotforge.core import files, process
from hotforge.pgo.sources import archives
from projects import PROJECTS

WORK = tuning.WORK.with_name("wheels")
PACKAGES = {
    "kiwisolver": ("2_17", "{source}/py/tests"),
    "bitarray": ("2_17", "--pyargs bitarray"),
    "msgpack": ("2_28", "{source}/test"),
}
"""Each with the level that its maintainers build for, and with what pytest is to run."""
_OF_THE_BUILD_TOOL = ("Metadata-Version", "Dynamic")


def differences(published: Path, own: Path) -> list[str]:
    def facts(path: Path) -> set[str]:
        with zipfile.ZipFile(path) as wheel:
            names = [name for name in wheel.namelist() if not name.endswith("/")]
            listed = (n for n in names if n.endswith((".dist-info/METADATA", ".dist-info/WHEEL")))
            headers = [
                each for n in listed for each in email.message_from_bytes(wheel.read(n)).items()
            ]
        kept = (each for each in headers if each[0] not in (*_OF_THE_BUILD_TOOL, "Generator"))
        return {*names, *(f"{key}: {value}" for key, value in kept)}

    theirs, ours = facts(published), facts(own)
    return [f"-{e}" for e in sorted(theirs - ours)] + [f"+{e}" for e in sorted(ours - theirs)]


def passed_tests(trial: tuning.Trial, wheel: Path, arguments: str) -> str:
    """In a clean venv, without a network. It raises unless auditwheel and twine are content too."""
    files.remove_tree(venv := trial.folder / "clean")
    process.run([sys.executable, "-m", "venv", venv]).check()
    process.run([venv / "bin/pip", "install", wheel, "pytest"]).check()
    process.run([WORK / "tools/bin/auditwheel", "show", wheel]).check()
    process.run([WORK / "tools/bin/twine", "check", wheel]).check()
    (venv / "pytest.ini").touch()
    words = arguments.format(source=next((trial.folder / "tree").iterdir())).split()
    offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net"]
    pytest = [str(venv / "bin/python"), "-m", "pytest", "-q", "-c", "pytest.ini", "--confcutdir=."]
    finished = process.run([*offline, *pytest, "--import-mode=importlib", *words], cwd=venv).check()
    return str(re.findall(r"(\d+) passed", finished.stdout)[-1])


def cost_of_two_pythons(trial: tuning.Trial, level: str, other: str) -> float:
    """The run's time over that of its two plain builds."""
    flags = ["--no-tests", "--manylinux", level, "--python", sys.executable, "--python", other]
    files.remove_tree(trial.folder / "two")
    trial.hotforge("two", *flags)
    result = trial.result("two")
    return float(result["seconds"] / sum(result["building"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", default=list(PACKAGES))
    parser.add_argument("--other-python", default="3.12")
    parser.add_argument("--rounds", type=int, default=21)
    args = parser.parse_args()
    os.environ["HOTFORGE_CACHE_DIR"] = str(WORK / "cache")
    tuning.prepare(WORK, ["auditwheel", "twine"])
    print("| Package | Level | Differences from PyPI's | Tests passed | Speed over PyPI's |")
    print("| --- | --- | --- | --- | --- |")
    for name, archive in sources.of_projects(args.packages).items():
        trial, (level, tests) = tuning.Trial(name, PROJECTS[name], archive, WORK), PACKAGES[name]
        trial.published()
        trial.hotforge("default", "--no-tests", "--budget", "10s", "--manylinux", level)
        own = Path(trial.result("default")["artifact"])
        files.remove_tree(trial.folder / "tree")
        archives.unpack(archive, trial.folder / "tree")
        found = differences(next((trial.folder / "index").iterdir()), own)
        speed = trial.race(args.rounds)(tuning.PUBLISHED, "default")
        cells = [name, level, "; ".join(found) or "none", passed_tests(trial, own, tests)]
        print(f"| {' | '.join(cells)} | {speed:.2f} |", flush=True)
        if name == "kiwisolver":
            cost = cost_of_two_pythons(trial, level, args.other_python)
            print(f"For two Pythons it takes {cost:.2f} times its plain builds.", file=sys.stderr)


if __name__ == "__main__":
    main()
