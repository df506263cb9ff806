"""cargo's RUSTC_WRAPPER during a build. Its arguments are FLAGS WARNINGS RUSTC ARGS...

It adds the flags, which are a list in JSON, and appends warnings about the profile to the file.
RUSTFLAGS would replace the flags in .cargo/config.toml, and would reach build scripts too.
"""

import json
import os
import subprocess
import sys


def is_shipped(args: list[str]) -> bool:
    """cargo builds what runs at build time, and all that it uses, without an opt-level."""
    own = args[: args.index("--out-dir")] if "--out-dir" in args else []  # rustflags come later.
    if "proc-macro" in own or any(arg.startswith("build_script_") for arg in own):
        return False
    return any(arg.startswith("opt-level=") for arg in own)


def main(flags: list[str], warnings: str, command: list[str]) -> int:
    if not is_shipped(command):
        os.execvp(command[0], command)
    # The descriptors are those of cargo's job server.
    finished = subprocess.run([*command, *flags], stderr=subprocess.PIPE, close_fds=False)
    with open(warnings, "ab", buffering=0) as kept:
        for line in finished.stderr.splitlines():
            if line.startswith(b'{"$message_type":"diagnostic"') and b"Hash = " in line:
                kept.write(os.fsencode(json.loads(line)["message"] + "\n"))
            elif not line.startswith(b"Function in CSV file"):  # It is another crate's.
                sys.stderr.buffer.write(line + b"\n")
    return finished.returncode if finished.returncode >= 0 else 128 - finished.returncode


if __name__ == "__main__":
    sys.exit(main(json.loads(sys.argv[1]), sys.argv[2], sys.argv[3:]))
