"""Steps that turn a finished build into another artifact."""

from hotforge.pgo.transforms.auditwheel import Auditwheel
from hotforge.pgo.transforms.base import Transform
from hotforge.pgo.transforms.bolt import Bolt

TRANSFORMS: dict[str, Transform] = {each.name: each for each in (Bolt(), Auditwheel())}
"""In the order in which they run."""
