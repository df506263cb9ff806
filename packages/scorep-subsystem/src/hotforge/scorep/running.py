"""The measurement that is going on in this process, for the calls that a program makes."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from hotforge.scorep.measurement import Measurement

measurement: Measurement | None = None

finish: Callable[[], None] | None = None
"""Ends the measurement and writes its result, before the program ends."""
