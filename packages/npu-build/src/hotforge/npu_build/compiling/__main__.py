"""Runs the commands that a setup.py recorded. They come as JSON, from any Python."""

import json
import sys
from pathlib import Path

from hotforge.core import progress
from hotforge.npu_build.compiling import runner
from hotforge.npu_build.compiling.commands import Build, Compilation, Link


def main(request_file: Path) -> None:
    request = json.loads(request_file.read_text())
    links = [
        Link(
            link["output"],
            tuple(link["before"]),
            tuple(Compilation(c["source"], tuple(c["command"]), c["cwd"]) for c in link["objects"]),
            tuple(link["after"]),
            request["root"],
        )
        for link in request["links"]
    ]
    root, folder = Path(request["root"]), Path(request["folder"])
    build = Build(root, folder, links, request["external_dirs"], request["will_run_again"])
    with progress.reported(), progress.stage("build"):
        compiled = runner.run(build)
    if report := request["report"]:
        with open(report, "a") as stream:
            print(json.dumps({"compiled": compiled}), file=stream)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
