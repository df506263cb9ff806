"""Five programs that are trained on one feature and timed on another, in the same sources."""

import argparse
import os
import sys
from dataclasses import replace
from typing import NamedTuple

import sources
import tuning

from projects import PROJECTS, Project, with_command

WORK = tuning.WORK.with_name("untrained")
ALONE, CARELESS = "gcc alone", "gcc without care"


class Features(NamedTuple):
    project: Project
    trained: str
    other: str
    preparation: str = ":"
    """Writes the other feature's input, with the plain build."""


_TINYXML2 = with_command(
    "tinyxml2",
    "",
    "tinyxml2.cpp",
    "tinyxml2_tool",
    f"${{CXX:-g++}} -O2 -I. tinyxml2.cpp {tuning.HERE}/workloads/tinyxml2_tool.cc -o tinyxml2_tool",
)
_SUMS = "local s = 0 for i = 1, 30000000 + #[[{}]] do s = (s + i * i) % 1009 end print(s)"
PROGRAMS = {
    "tinyxml2": Features(_TINYXML2, "tinyxml2_tool {}.xml 4 0", "tinyxml2_tool {}.xml 1 8"),
    "lz4": Features(
        PROJECTS["lz4"],
        "cat {0}.ttl {0}.xml {0}.md {0}.txt | lz4 -1 | cksum",
        "for n in 1 2 3 4 5 6; do lz4 -t {}.lz4; done",
        "cat {0}.ttl {0}.xml {0}.md {0}.txt | lz4 -9 >{0}.lz4",
    ),
    "expat": Features(
        PROJECTS["expat"],
        PROJECTS["expat"].work,
        "xmlwf -n {0}.utf16 {0}.utf16 {0}.utf16 {0}.utf16",
        "iconv -f utf-8 -t utf-16 {0}.xml >{0}.utf16",
    ),
    "xmllint": Features(PROJECTS["xmllint"], "xmllint --format {}.xml", "xmllint --stream {}.xml"),
    "lua": Features(PROJECTS["lua"], f"lua -e '{_SUMS}'", "lua {}.lua"),
}


def measure(name: str, rounds: int) -> dict[str, float]:
    features = PROGRAMS[name]
    (archive,) = sources.download(features.project.archive)
    trial = tuning.Trial(name, replace(features.project, work=features.trained), archive, WORK)
    trial.peers([])
    trial.hotforge("default", "--budget", "20s", "--no-tests")
    flags = ["--budget", "20s", "--no-tests", "--compiler=gcc", "--allocator=system"]
    trial.hotforge(ALONE, *flags)
    trial.hotforge(CARELESS, *flags, program=str(tuning.HERE / "careless.py"))
    trial.shell(features.preparation.format("held-out"), WORK / "data", "plain")
    trained = trial.race(rounds)
    trial.project = replace(trial.project, work=features.other)
    other = trial.race(rounds)
    print(name, trial.choice("default"), file=sys.stderr)
    return {
        "Untrained: default": other("plain", "default"),
        "Untrained: gcc alone": other("plain", ALONE),
        "Untrained: without care": other("plain", CARELESS),
        "Trained: with care over without": trained(CARELESS, ALONE),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=list(PROGRAMS))
    parser.add_argument("--rounds", type=int, default=31)
    args = parser.parse_args()
    os.environ["HOTFORGE_CACHE_DIR"] = str(WORK / "cache")
    tuning.prepare(WORK, [])
    tuning.show({name: measure(name, args.rounds) for name in args.programs})


if __name__ == "__main__":
    main()
