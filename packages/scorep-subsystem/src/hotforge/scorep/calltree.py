"""A measurement as a tree of call paths, summed over threads and processes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field


@dataclass(slots=True)
class Node:
    name: str
    calls: int = 0
    inclusive: float = 0
    """Seconds."""
    children: dict[str, "Node"] = field(default_factory=dict)

    def child(self, name: str) -> "Node":
        if name not in self.children:
            self.children[name] = Node(name)
        return self.children[name]

    @property
    def exclusive(self) -> float:
        return max(self.inclusive - sum(each.inclusive for each in self.children.values()), 0)


@dataclass
class Region:
    name: str
    calls: int = 0
    inclusive: float = 0
    exclusive: float = 0


def walk(root: Node) -> Iterator[tuple[Node, int]]:
    """Each node below the root with its depth, before its children. Programs recurse deeply."""
    pending = [(root, -1)]
    while pending:
        node, depth = pending.pop()
        if depth >= 0:
            yield node, depth
        pending += [
            (node.children[name], depth + 1) for name in sorted(node.children, reverse=True)
        ]


def summed(trees: Iterable[Node]) -> Node:
    total = Node("")
    pending = [(total, tree) for tree in trees]
    while pending:
        target, node = pending.pop()
        target.calls += node.calls
        target.inclusive += node.inclusive
        pending += [(target.child(name), child) for name, child in node.children.items()]
    return total


def regions(root: Node) -> list[Region]:
    """The most exclusive time first. A recursive call's time is included once."""
    found: dict[str, Region] = {}
    path: list[str] = []
    open_calls: Counter[str] = Counter()
    for node, depth in walk(root):
        while len(path) > depth:
            open_calls[path.pop()] -= 1
        region = found.setdefault(node.name, Region(node.name))
        region.calls += node.calls
        region.exclusive += node.exclusive
        region.inclusive += 0 if open_calls[node.name] else node.inclusive
        path.append(node.name)
        open_calls[node.name] += 1
    return sorted(found.values(), key=lambda region: -region.exclusive)
