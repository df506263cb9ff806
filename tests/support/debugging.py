"""Asks the real gdb where a program's source is."""

import re
import subprocess
from pathlib import Path

from helpers import output, require_programs


def source_of(function, program, folder):
    """The file that gdb, run in that folder, shows when the counter program reaches a function."""
    require_programs("gdb")
    first = ["set debuginfod enabled off", f"set debug-file-directory {Path.cwd()}/debug"]
    then = ["set breakpoint pending on", f"break {function}", "run left 3", "info source"]
    options = [*(f"-iex={each}" for each in first), *(f"-ex={each}" for each in then)]
    said = output("gdb", "-nx", "-batch", *options, program, cwd=folder, stderr=subprocess.STDOUT)
    found = re.search(r"Located in (.*)", said)
    assert found, said
    return Path(found[1])


def split_by_build_id(program, strip):
    """Move the debug information to where `source_of` has gdb look for it."""
    build_id = re.search(r"Build ID: (\w+)", output("readelf", "--notes", program))[1]
    (folder := Path("debug/.build-id", build_id[:2])).mkdir(parents=True)
    output("objcopy", "--only-keep-debug", program, folder / f"{build_id[2:]}.debug")
    output(strip, "--strip-unneeded", program)
    assert b".debug_info" not in Path(program).read_bytes()
