"""Runs at the start of each Python that a measured program starts, whatever its version.

So it has only syntax that Python 2 can read. It takes itself off `sys.path`, runs the
sitecustomize that it hides, and joins the measurement.
"""

import os
import sys

_folder = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [_entry for _entry in sys.path if _entry != _folder]
_this = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as _error:
    if getattr(_error, "name", "sitecustomize") != "sitecustomize":
        raise
finally:
    sys.modules.setdefault("sitecustomize", _this)
    _spool = os.environ.get("HOTFORGE_SCOREP_PARENT")
    if _spool is not None:
        # The child may belong to an environment that has no hotforge.
        sys.path.append(os.path.normpath(os.path.join(_folder, "../../..")))
        try:
            try:
                if sys.hexversion < 0x030B0000:
                    raise ImportError("it is older than Python 3.11")
                from hotforge.scorep import joining

                _begin = joining.join(_spool)
            finally:
                sys.path.pop()
            _begin()
        except Exception as _error:  # The child's own work matters more than its trace.
            if _spool and os.path.isdir(_spool):
                with open(os.path.join(_spool, "unfollowed-" + str(os.getpid())), "w") as _note:
                    _note.write(sys.executable + ": " + str(_error))
