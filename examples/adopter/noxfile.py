"""`nox --list` shows doctor, pgo-3.11 to pgo-3.13, and npu."""

from hotforge.cli import sessions

sessions.doctor("gcc>=11,cpus>=1")
sessions.pgo_wheel("--out", "dist", python=["3.11", "3.12", "3.13"])
sessions.npu_wheel("--project", "device", "--out", "dist")
