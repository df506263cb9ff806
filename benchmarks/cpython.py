"""CPython from Debian's source, trained on an application, beside its own optimised build.

The application is Docutils, which turns pages of CPython's manual into HTML: some to train, others
for hotforge to choose by, and others again for the figure. A second run repeats only the timing.
"""

import argparse
import os
import shlex
import sys
import tarfile
import time
from pathlib import Path

import sources
import tuning

from hotforge.core import process
from projects import Project, debian

WORK = tuning.WORK.with_name("cpython")
PEER = "--enable-optimizations --with-lto"
OPTIONS = (
    "--disable-test-modules",
    "--without-ensurepip",
    "--without-static-libpython",
    "CFLAGS=-g0",
)
PAGES = {
    "train": ("tutorial/controlflow", "library/functions", "howto/regex", "reference/import"),
    "select": ("faq/design", "library/itertools"),
    "held-out": ("library/collections", "howto/sockets", "reference/lexical_analysis"),
}
CPYTHON = Project(
    debian("python3.11"),
    "autotools",
    "python3.11 -B -m docutils --report=none --halt=none {}.rst",
    by_hand=f'./configure --prefix="$OUT" {shlex.join(OPTIONS)} {PEER} && make -j"$JOBS"'
    " && make install",
    flags=("--system=autotools", *(f"--option={each}" for each in OPTIONS)),
)


def write_application(archive: Path, data: Path) -> None:
    pip = [sys.executable, "-m", "pip", "install", "--target", str(data)]
    process.run([*pip, "docutils==0.21.2", "pygments==2.19.1"]).check()
    with tarfile.open(archive) as tree:
        top = tree.getnames()[0]
        for phase, names in PAGES.items():
            pages = (tree.extractfile(f"{top}/Doc/{name}.rst") for name in names)
            (data / f"{phase}.rst").write_bytes(b"\n".join(page.read() for page in pages if page))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to pgo.build.")
    parser.add_argument("--rounds", type=int, default=41)
    parser.add_argument("--no-peer", action="store_true", help="only time hotforge's own run")
    args, flags = parser.parse_known_args()
    os.environ["HOTFORGE_CACHE_DIR"] = str(WORK / "cache")
    (archive,) = sources.download(CPYTHON.archive)
    if not (WORK / "data").exists():
        write_application(archive, WORK / "data")
    trial = tuning.Trial("python", CPYTHON, archive, WORK)
    trial.hotforge("default", *flags)
    if args.no_peer:
        result = trial.result("default")
        print(f"{trial.choice('default')}: {result['speedup']:.2f} in {result['seconds']:.0f} s")
        return
    if trial.is_new("peer"):
        started = time.monotonic()
        trial.build("peer")
        trial.finish("peer", {}, started)
    gain = trial.race(args.rounds)("peer", "default")
    memory = trial.peak_memory("default") / trial.peak_memory("peer")
    print(f"{trial.choice('default')}, over {PEER}: {gain:.2f}, with {memory:.2f} of the memory")
    for label in trial.labels:
        print(f"{label}: built in {trial.result(label)['seconds']:.0f} s")


if __name__ == "__main__":
    main()
