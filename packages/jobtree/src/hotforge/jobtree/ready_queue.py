"""The jobs that are ready to run."""

from collections.abc import Callable

from hotforge.jobtree.protocol import Needs, Order
from hotforge.jobtree.tree import Ready, Tree


def _size(needs: Needs) -> tuple[float, int]:
    return needs.cpus, needs.memory or 0


class Queue:
    """Gives large jobs first, then the newest: depth first keeps the queue short."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.stacks: dict[tuple[float, int], list[Ready]] = {}
        self.length = 0

    def __len__(self) -> int:
        return self.length

    def add(self, ready: Ready) -> None:
        self.stacks.setdefault(_size(ready.needs), []).append(ready)
        self.length += 1

    def take(self, fits: Callable[[Needs], bool]) -> Order | None:
        best = max((key for key, s in self.stacks.items() if fits(s[-1].needs)), default=None)
        return self.pop(self.stacks[best][-1]) if best else None

    def next_like(self, order: Order) -> Ready | None:
        """Return the next job with the same CPUs and memory."""
        stack = self.stacks.get(_size(order.needs))
        return stack[-1] if stack else None

    def pop(self, top: Ready) -> Order:
        stack = self.stacks[_size(top.needs)]
        stack.pop()
        if not stack:
            del self.stacks[_size(top.needs)]
        self.length -= 1
        return self.tree.order(top)
