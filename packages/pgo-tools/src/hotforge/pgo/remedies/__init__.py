"""Remedies for time that a profile cannot reach. Each needs only a new link."""

from hotforge.pgo.remedies.allocators import OtherAllocator
from hotforge.pgo.remedies.base import Remedy
from hotforge.pgo.remedies.own_libraries import OwnLibraries
from hotforge.pgo.remedies.slabs import Slabs

REMEDIES: dict[str, Remedy] = {
    each.name: each for each in (OwnLibraries(), Slabs(), OtherAllocator())
}
"""In the order in which they are tried and applied."""
