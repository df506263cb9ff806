"""Prints what hotforge must know of the Python that runs it."""

import json
import os
import sys
import sysconfig

json.dump(
    {
        "executable": os.path.realpath(getattr(sys, "_base_executable", sys.executable)),
        "version": list(sys.version_info[:3]),
        "abi": sysconfig.get_config_var("SOABI"),
        "include": sysconfig.get_path("include"),
        "variables": {
            name: sysconfig.get_config_var(name) or ""
            for name in ("CC", "CXX", "LDSHARED", "LDCXXSHARED")
        },
    },
    sys.stdout,
)
