"""Runs in a venv with py-rattler. Usage: install_packages.py CACHE PREFIX SPEC...

It prints the exact packages that conda-forge has for the specs, and installs them unless PREFIX
is empty.
"""

import asyncio
import importlib
import os
import sys
from pathlib import Path


async def main(cache: str, prefix: str, *specs: str) -> None:
    rattler = importlib.import_module("rattler")
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=Path(cache, "index")),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    if prefix:
        await rattler.install(records, prefix, cache_dir=Path(cache, "files"), show_progress=False)
    print(*sorted(f"{each.name.normalized}={each.version}={each.build}" for each in records))


sys.tracebacklimit = 0
asyncio.run(main(*sys.argv[1:]))
sys.stdout.flush()
os._exit(0)  # A thread of rattler's that is still in Python aborts an interpreter that shuts down.
