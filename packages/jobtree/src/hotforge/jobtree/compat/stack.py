"""jobTree's `Stack`."""

import optparse
from typing import Any

from hotforge.jobtree.compat import options as jobtree_options
from hotforge.jobtree.compat import running
from hotforge.jobtree.compat.target import UNSET, Target, state_of


class Stack:
    def __init__(self, target: Target) -> None:
        state_of(target)
        self.target = target

    @staticmethod
    def getDefaultOptions() -> Any:
        parser = optparse.OptionParser()
        Stack.addJobTreeOptions(parser)
        return parser.parse_args([])[0]

    @staticmethod
    def addJobTreeOptions(parser: Any) -> None:
        jobtree_options.add_to(parser)

    def getMemory(self, defaultMemory: int = UNSET) -> int:
        return defaultMemory if self.target.getMemory() == UNSET else self.target.getMemory()

    def getCpu(self, defaultCpu: float = UNSET) -> float:
        return defaultCpu if self.target.getCpu() == UNSET else self.target.getCpu()

    def startJobTree(self, options: Any) -> int:
        """Create the store or resume it. Returns the number of failed jobs."""
        return running.run(self.target, options)
