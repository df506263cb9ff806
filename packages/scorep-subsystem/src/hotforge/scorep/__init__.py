"""Tracing. These calls do nothing unless the program runs under `python -m hotforge.scorep`.

Start-up time counts here: a warm start imports no typing, dataclasses or subprocess.
"""

from hotforge.scorep.user import disable, enable, is_measuring, parameter, region

__all__ = ["disable", "enable", "is_measuring", "parameter", "region"]
