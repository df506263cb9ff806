"""Code to put before a script, so that it runs as if on a cluster's file system."""

WITHOUT_FLOCK = """
import fcntl
fcntl.flock = lambda *_: None
"""
"""As on GPFS, where `flock` does not reach another node."""

WITHOUT_LOCKS = f"""{WITHOUT_FLOCK}
_fcntl = fcntl.fcntl
fcntl.fcntl = lambda fd, what, *rest: what == fcntl.F_OFD_SETLK or _fcntl(fd, what, *rest)
"""
"""Every lock is granted, and nothing tells that."""

OWN_NODE = f"""{WITHOUT_LOCKS}
import os, socket
from hotforge.core import filesystems, leases
filesystems.holding = lambda path: filesystems.FileSystem("lustre", {{"localflock"}})
leases.SECONDS = 3.0
_name = os.uname_result(("Linux", f"node{{os.getpid()}}", *os.uname()[2:]))
os.uname, socket.gethostname = lambda: _name, lambda: _name.nodename
"""
"""The process is alone on a node that mounts Lustre with `localflock`. Leases are short."""
