"""`Target` and `Stack` of Benedict Paten's jobTree, over the plain API."""

from hotforge.jobtree.compat.stack import Stack
from hotforge.jobtree.compat.target import Target

__all__ = ["Stack", "Target"]
