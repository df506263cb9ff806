"""Other people's test suites, on hotforge's build and on a build by hand.

hotforge trains on one small job, and is not told of the tests, so nearly all that they run is
untrained. Its binaries then take the place of those in the tree that was built by hand. The suites
run without a network. This needs bubblewrap and abidiff (Debian: abigail-tools).
"""

import argparse
import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import sources
import tuning
from suite_projects import PROJECTS, Tested

from hotforge.core import HotforgeError, files, process
from hotforge.pgo.artifacts import elf, install_tree
from hotforge.pgo.builders.suites import Results
from hotforge.pgo.internal_api import project
from hotforge.pgo.reports.result import BuildResult
from hotforge.pgo.settings import BuildSettings
from hotforge.pgo.sources import archives

WORK = tuning.WORK.with_name("suites")
BY_HAND = {
    "autotools": (
        "{{ [ -f configure ] || autoreconf -fi; }} && sh configure --prefix=/usr/local {}"
        ' && make -j"$JOBS" && make install DESTDIR="$DESTDIR"',
        'make -k -j"$JOBS" check',
    ),
    "cmake": (
        "cmake -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_LIBDIR:PATH=lib {}"
        " -DCMAKE_INSTALL_PREFIX=/usr/local && ninja -C build install",
        'ctest --test-dir build -j"$JOBS"',
    ),
    "meson": (
        "meson setup build --buildtype=release --libdir=lib {} && meson install -C build",
        "meson test -C build --no-rebuild",
    ),
    "wheel": (f'{sys.executable} -m pip wheel --no-deps -w "$DESTDIR" {{}} .', ""),
}
OFFLINE = ("bwrap", "--dev-bind", "/", "/", "--unshare-net")


class Trial:
    def __init__(self, name: str, tested: Tested, archive: Path) -> None:
        self.tested, self.folder = tested, WORK / name
        files.remove_tree(self.folder)
        self.folder.mkdir()
        (
            self.folder / "pytest.ini"
        ).touch()  # Or pytest would find the settings of hotforge itself.
        self.source = archives.unpack(archive, self.folder / "tree") / tested.folder
        self.destination = self.folder / "destination"
        os.environ |= {"SOURCE": str(self.source), "SOURCE_DATE_EPOCH": "1700000000"}

    def shell(self, line: str, cwd: Path, *launcher: str, **variables: str) -> process.Finished:
        env = os.environ | {"JOBS": str(os.cpu_count())} | variables
        argv, log = [*launcher, *process.shell(line)], self.folder / "log"
        return process.run(argv, cwd=cwd, env=env, log=log, kept_bytes=1 << 26)

    def with_hotforge(self) -> BuildResult:
        """The build is delivered whatever its speed."""
        settings = BuildSettings(
            source=str(self.source),
            system=self.tested.system,
            option=self.tested.options,
            also_build=self.tested.also_build,
            train=(self.tested.train,),
            metric=("cpu",),
            tests=False,
            out=str(self.folder / "dist"),
        )
        return project.build(settings, wants_verdict=False)

    def by_hand(self) -> Path:
        line = BY_HAND[self.tested.system][0].format(shlex.join(self.tested.options))
        self.shell(line, self.source, DESTDIR=str(self.destination)).check(line)
        return next(self.destination.glob("*.whl"), self.destination / "usr/local")

    def installed(self, wheel: Path, label: str) -> Path:
        """Its folder of packages, in a new venv."""
        process.run([sys.executable, "-m", "venv", "--without-pip", self.folder / label]).check()
        pip = [sys.executable, "-m", "pip", "--python", str(self.folder / label / "bin/python")]
        process.run([*pip, "install", wheel, "pytest", *self.tested.needs]).check()
        shutil.unpack_archive(wheel, self.folder / label / "unpacked", "zip")
        return self.folder / label

    def suite(self, top: Path | None, delivered: list[Path]) -> Results:
        """Their access times tell whether it ran any of the `delivered` binaries."""
        line, cwd, variables = self.tested.test or BY_HAND[self.tested.system][1], self.source, {}
        if top and self.tested.system == "wheel":
            cwd, variables = top / "bin", {"PATH": f"{top}/bin:{os.environ['PATH']}"}
        elif top:
            variables = {"LD_LIBRARY_PATH": str(top / "lib")}
        for path in delivered:
            os.utime(path, ns=(0, path.stat().st_mtime_ns))
        finished = self.shell(line, cwd, *OFFLINE, **variables)
        return Results.of(finished, ran_the_build=any(p.stat().st_atime for p in delivered))

    def swapped_in(self, tree: Path) -> list[Path]:
        """Put the delivered binaries into the tree by hand. They keep the times that make knows."""
        delivered = {path.name: path for path in install_tree.linked_under(tree)}
        places = [p for p in install_tree.linked_under(self.source) if p.name in delivered]
        for path in places:
            status = path.stat()
            path.write_bytes(delivered[path.name].read_bytes())
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        return [*places, *delivered.values()]


def differences_in_abi(one: Path, other: Path) -> list[str]:
    """Weak copies of C++'s inline functions come and go with inlining. Each user has its own."""
    listings = (process.run(["nm", "-D", each], kept_bytes=1 << 26).stdout for each in (one, other))
    before, after = ({*re.findall(r" W (_Z\w+)", each)} for each in listings)
    with tempfile.NamedTemporaryFile("w") as copies:
        # One pattern, since a function with aliases is suppressed only if all its names match.
        copies.write(f"[suppress_function]\nsymbol_name_regexp = ^({'|'.join(before ^ after)})$\n")
        copies.flush()
        compared = process.run(["abidiff", "--suppressions", copies.name, one, other])
    return [compared.stdout + compared.stderr] * (not compared.ok)


def differences_in_files(reference: Path, tree: Path) -> list[str]:
    def names(top: Path) -> set[Path]:
        paths = (path for path in top.rglob("*") if not path.is_dir())
        return {
            p.relative_to(top) for p in paths if p.name not in (install_tree.MANIFEST, "RECORD")
        }

    found = [f"only one build has {name}" for name in sorted(names(reference) ^ names(tree))]
    for name in sorted(names(reference) & names(tree)):
        one, other = reference / name, tree / name
        if one.is_symlink() or other.is_symlink():
            found += [f"the link {name} differs"] * (one.readlink() != other.readlink())
        elif elf.is_linked(one) and elf.is_library(name.name):
            found += [f"abidiff of {name}: {each}" for each in differences_in_abi(one, other)]
        elif not elf.is_linked(one) and name.suffix != ".a":
            found += [f"{name} differs"] * (one.read_bytes() != other.read_bytes())
    return found


def differences_in_tests(reference: Results, own: Results) -> list[str]:
    lost = Counter(reference.passed) - Counter(own.passed)
    found = [f"{name} passes only by hand" for name in lost]
    found += ["only the suite by hand succeeds"] * (reference.succeeded and not own.succeeded)
    found += ["no test passes by hand"] * (not reference.passed and not reference.succeeded)
    return found + ["the suite ran none of hotforge's binaries"] * (not own.ran_the_build)


def examine(name: str, archive: Path) -> dict[str, object]:
    trial = Trial(name, PROJECTS[name], archive)
    try:
        result, reference = trial.with_hotforge(), trial.by_hand()
    except HotforgeError as error:
        return {"differences": [error.cause]}
    assert result.artifact
    if trial.tested.system == "wheel":
        before, after = (
            trial.installed(reference, "by-hand"),
            trial.installed(result.artifact, "own"),
        )
        found = differences_in_files(before / "unpacked", after / "unpacked")
        modules = install_tree.linked_under(after / "lib")
        expected, own = trial.suite(before, []), trial.suite(after, modules)
    else:
        found = differences_in_files(reference, result.artifact)
        expected = trial.suite(None, [])
        own = trial.suite(result.artifact, trial.swapped_in(result.artifact))
    row = {
        "recipe": ", ".join([result.compiler, *(each.name for each in result.remedies)]),
        "sources": sum(each.form != "plain" for each in result.sources),
        "passed": len(own.passed) or "the suite, which counts none",
        "failed": len(expected.failed),
        "differences": found + differences_in_tests(expected, own),
    }
    (trial.folder / "done").write_text(json.dumps(row))
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="*", default=list(PROJECTS))
    parser.add_argument("--jobs", type=int, default=1, help="the projects to try at once")
    args = parser.parse_args()
    os.environ["HOTFORGE_CACHE_DIR"] = str(WORK / "cache")
    downloaded = sources.download(*(PROJECTS[name].archive for name in args.projects))
    tuning.prepare(WORK, [])
    os.chdir(WORK / "data")
    print("| Project | Language | Build | New objects | Tests passed | Differences |")
    print("| --- | --- | --- | --- | --- | --- |", flush=True)
    has_differences = False
    with ProcessPoolExecutor(args.jobs) as pool:
        for name, row in zip(
            args.projects, pool.map(examine, args.projects, downloaded), strict=True
        ):
            differences = row.pop("differences")
            cells = [name, PROJECTS[name].language, *map(row.get, ("recipe", "sources", "passed"))]
            print(f"| {' | '.join(map(str, cells))} | {differences or 'none'} |", flush=True)
            has_differences |= bool(differences)
    sys.exit(has_differences)


if __name__ == "__main__":
    main()
