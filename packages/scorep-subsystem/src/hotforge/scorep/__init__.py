"""Tracing. These calls do nothing unless the program runs under `python -m hotforge.scorep`.

Start-up time counts here, in the program and in each of its child processes. So a warm start
imports no typing, dataclasses or subprocess, and what only some runs need is imported late.
"""

from hotforge.scorep.user import disable, enable, is_measuring, parameter, region

__all__ = ["disable", "enable", "is_measuring", "parameter", "region"]
