"""Which regions got slower or faster between two measurements."""

from collections.abc import Sequence
from dataclasses import dataclass

from hotforge.scorep.calltree import Region


@dataclass(frozen=True)
class Change:
    name: str
    before: Region
    after: Region

    @property
    def seconds(self) -> float:
        """The exclusive time gained, which is negative for a region that got faster."""
        return self.after.exclusive - self.before.exclusive

    @property
    def summary(self) -> str:
        if not self.before.calls or not self.after.calls:
            return "new" if self.after.calls else "gone"
        shorter, longer = sorted((self.before.exclusive, self.after.exclusive))
        if shorter == longer or (shorter and longer / shorter < 1.005):
            return "same"
        direction = "slower" if self.seconds > 0 else "faster"
        return f"{longer / shorter:.2f}x {direction}" if shorter else direction


def changes(before: Sequence[Region], after: Sequence[Region]) -> list[Change]:
    """Return every region of either measurement, the largest change of exclusive time first."""
    old = {region.name: region for region in before}
    new = {region.name: region for region in after}
    found = [
        Change(name, old.get(name, Region(name)), new.get(name, Region(name))) for name in old | new
    ]
    return sorted(found, key=lambda change: (-abs(change.seconds), change.name))
