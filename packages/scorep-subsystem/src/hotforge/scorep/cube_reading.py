"""Reads a Cube profile."""

import importlib
from pathlib import Path

from hotforge.core.errors import HotforgeError
from hotforge.scorep.calltree import Node


def call_tree(path: Path) -> Node:
    parser, root = importlib.import_module("pycubexr").CubexParser, Node("")
    try:
        with parser(str(path)) as cube:
            visits, time = (
                cube.get_metric_values(cube.get_metric_by_name(n)) for n in ("visits", "time")
            )
            pending = [(root, cnode) for cnode in cube.get_root_cnodes()]
            while pending:
                parent, cnode = pending.pop()
                name = cube.get_region(cnode).name
                calls = int(visits.value(cnode, convert_to_exclusive=True))
                # Score-P makes a node of each parameter's value, below its region's own.
                if cnode.parameters and name == parent.name:
                    node = parent
                else:
                    node = parent.child(name)
                    node.calls += calls
                    node.inclusive += float(time.value(cnode, convert_to_inclusive=True))
                pending += [(node, child) for child in cnode.get_children()]
    except Exception as error:  # pycubexr has no one type for a damaged file.
        fix = "measure again, and let the program end by itself"
        raise HotforgeError(f"cannot read the profile {path}: {error!r}", fix) from None
    return root
