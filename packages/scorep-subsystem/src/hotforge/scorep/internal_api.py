"""What hotforge's tasks use of this package. It is not public, and may change."""

from hotforge.scorep import comparison as comparison
from hotforge.scorep import extension as extension
from hotforge.scorep import report as report
from hotforge.scorep import supervising as supervising
from hotforge.scorep.calltree import Region as Region
from hotforge.scorep.comparison import Change as Change
from hotforge.scorep.imbalance import Imbalance as Imbalance
