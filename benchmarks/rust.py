"""A Rust program, with its default build beside cargo-pgo's, on the work of three crates.

It needs cargo-pgo, and Debian's librust-pulldown-cmark-dev, librust-regex+default-dev and
librust-serde-json-dev. A second run repeats only the timing.
"""

import argparse
import os
import shutil
import time
from dataclasses import replace
from pathlib import Path

import tuning

from projects import Project, debian

WORK = tuning.WORK.with_name("rust")
CRATES = ("pulldown-cmark", "regex", "serde_json")
PEERS = {
    "cargo-pgo": {},
    "cargo-pgo, LTO": {
        "CARGO_PROFILE_RELEASE_LTO": "fat",
        "CARGO_PROFILE_RELEASE_CODEGEN_UNITS": "1",
    },
}
_COPY = 'mkdir "$OUT/bin" && cp {}/crates "$OUT/bin"'
PROGRAM = Project(
    debian("crates"),
    "cargo",
    " && ".join(f"crates {name} {{0}}" for name in CRATES),
    by_hand=f"cargo build --release && {_COPY.format('target/release')}",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    rounds = parser.parse_args().rounds
    os.environ["HOTFORGE_CACHE_DIR"] = str(WORK / "cache")
    tuning.prepare(WORK, [])
    tuning.link_profdata(WORK)
    archive = Path(shutil.make_archive(str(WORK / "crates"), "gztar", tuning.HERE, "crates"))
    trial = tuning.Trial("crates", PROGRAM, archive, WORK)
    trial.peers(())
    built = '"$(echo "$PWD"/target/*-linux-*/release)"'
    steps = ["cargo pgo build", f"(PATH={built}:$PATH && {trial.training})", "cargo pgo optimize"]
    for label in filter(trial.is_new, PEERS):
        started = time.monotonic()
        trial.build(label, " && ".join([*steps, _COPY.format(built)]), **PEERS[label])
        trial.finish(label, {}, started)
    trial.hotforge("default", "--budget", "20s", "--no-tests")
    rows = {}
    for name in CRATES:
        trial.project = replace(PROGRAM, work=f"crates {name} {{}}")
        gain = trial.race(rounds)
        rows[name] = {label: gain("plain", label) for label in (*PEERS, "default")}
        rows[name]["Over the best by hand"] = min(gain(label, "default") for label in PEERS)
    tuning.show(rows)
    print(f"{trial.choice('default')}, at {trial.cost('cargo-pgo'):.2f} times cargo-pgo's cost")


if __name__ == "__main__":
    main()
