"""Decides which files are compiled together. It does no I/O."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

MAX_GROUP_SIZE = 8
"""Larger groups save little more, and make the first edit of a member slower."""
_MAX_GROUPS_TRIED = 4
"""For each new file. Without a limit, many files that fit nowhere would take minutes."""
_MAX_EDITED = 12
_MAX_EDITS_AT_ONCE = 4


@dataclass
class Layout:
    """The groups of a build. They are kept between builds, since a change means compiling again."""

    groups: list[list[str]] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)
    """Files that left their group because they were edited, the most recent last."""
    failed: list[str] = field(default_factory=list)
    """Files that left their group because it did not compile."""

    def units(self) -> list[list[str]]:
        """List the members of each translation unit."""
        alone = {*self.edited, *self.failed}
        units = []
        for group in self.groups:
            units.append([member for member in group if member not in alone])
            units += [[member] for member in group if member in alone]
        return [unit for unit in units if unit]

    def note_edits(self, members: Sequence[str]) -> None:
        """Take edited files out of their groups, unless so many changed that it was a checkout."""
        if len(members) <= _MAX_EDITS_AT_ONCE:
            earlier = [each for each in self.edited if each not in members]
            self.edited = [*earlier, *members][-_MAX_EDITED:]

    def arrange(
        self, setups: Mapping[str, object], can_follow: Callable[[str, str], bool], jobs: int
    ) -> None:
        """Keep each file in its group if it still fits there, and put the others in new groups.

        `setups` maps each file to a value that the members of a group have in common.
        """

        def insert(member: str, group: list[str], positions: Sequence[int]) -> bool:
            for position in positions:
                fits_after = all(can_follow(other, member) for other in group[:position])
                if fits_after and all(can_follow(member, other) for other in group[position:]):
                    group.insert(position, member)
                    return True
            return False

        kept: list[list[str]] = []
        for old in self.groups:
            group: list[str] = []
            kept.append(group)
            for member in old:
                if member in setups:
                    insert(member, group, [len(group)])
        placed = {member for group in kept for member in group}
        new = [member for member in setups if member not in placed]
        max_size = min(MAX_GROUP_SIZE, -(-len(new) // jobs))
        added: list[list[str]] = []
        for member in new:
            candidates = [g for g in added if len(g) < max_size and setups[g[0]] == setups[member]]
            open_groups = candidates[-_MAX_GROUPS_TRIED:]
            if not any(insert(member, group, [len(group), 0]) for group in open_groups):
                added.append([member])
        self.groups = [group for group in kept + added if group]
