"""gcc compiles a large merge in partitions, and makes global what is static in several of them."""

import os
from collections.abc import Sequence
from pathlib import Path

from hotforge.core import process
from hotforge.pgo.artifacts import objects
from hotforge.pgo.cross import Cross
from hotforge.pgo.replacing import interface
from hotforge.pgo.replacing.interface import Interface


def make_static_again(merged: Path, plain: Sequence[Interface], cross: Cross | None) -> None:
    """Those symbols are hidden, and none of the `plain` objects shows their names."""
    known = {name for each in plain for name in (*each.defined, *each.needed)}
    names = [
        name
        for name, each in interface.of(merged.read_bytes()).defined.items()
        if (each.binding, each.visibility) == (objects.GLOBAL, objects.HIDDEN)
        and not each.is_shared
        and name not in known
    ]
    if names:
        merged.with_name("static").write_bytes(os.fsencode("\n".join(names)))
        objcopy = cross.tool("objcopy") if cross else "objcopy"
        finished = process.run([objcopy, "--localize-symbols=static", merged], cwd=merged.parent)
        finished.check("making symbols static again", "install binutils")
