"""cargo's RUSTC_WRAPPER during a build. Its arguments are CONFIG RUSTC ARGS...

RUSTFLAGS would replace the flags in .cargo/config.toml, and would reach build scripts too.
"""

import json
import marshal
import os
import re
import subprocess
import sys
from typing import Any

STRIPS = re.compile(r"(strip=symbols|link-args?=-s)$")


def is_shipped(args: list[str]) -> bool:
    """cargo builds what runs at build time, and all that it uses, without an opt-level."""
    own = args[: args.index("--out-dir")] if "--out-dir" in args else []  # rustflags come later.
    if "proc-macro" in own or any(arg.startswith("build_script_") for arg in own):
        return False
    return any(arg.startswith("opt-level=") for arg in own)


def warnings_in(output: bytes) -> list[str]:
    found = []
    for line in output.splitlines():
        if line.startswith(b'{"$message_type":"diagnostic"') and b"Hash = " in line:
            found.append(json.loads(line)["message"])
        else:
            sys.stderr.buffer.write(line + b"\n")
    return found


def main(config: dict[str, Any], command: list[str]) -> int:
    if not is_shipped(command):
        os.execvp(command[0], command)
    command += [*config["flags"], *config["profile_flags"], *config["codegen_flags"]]
    command += [f"-Clink-arg={flag}" for flag in config["link_flags"]]
    if config["keep_link_inputs"] and "bin" in command:
        command.append("-Csave-temps")
    if config["strip_deferred"]:
        kept = [STRIPS.sub("strip=none", arg) for arg in command]
        if kept != command:
            open(config["strip_deferred"], "w").close()
        command = [*kept, "-Cstrip=none"]
    # The descriptors are those of cargo's job server.
    finished = subprocess.run(command, stderr=subprocess.PIPE, close_fds=False, check=False)
    record = {
        "name": command[command.index("--crate-name") + 1],
        "sources": [arg for arg in command if arg.endswith(".rs")],
        "warnings": warnings_in(finished.stderr),
    }
    with open(config["records"], "ab", buffering=0) as records:
        records.write(marshal.dumps(record))
    return finished.returncode if finished.returncode >= 0 else 128 - finished.returncode


def start() -> None:
    with open(sys.argv[1], "rb") as file:
        settings = marshal.load(file)
    sys.exit(main(settings, sys.argv[2:]))
