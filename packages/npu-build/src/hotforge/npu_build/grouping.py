"""Decides which header is precompiled and which files are compiled together. No I/O here."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from hotforge.npu_build.scanning import Source

MIN_HEADER_USERS = 4
GROUP_SIZE = 8
"""Larger groups save little more, and make the first edit of a member slower."""
MAX_EDITED = 12
_MAX_EDITS_AT_ONCE = 4


@dataclass
class Layout:
    """Kept from build to build, since any change to it means compiling again."""

    headers: list[str] = field(default_factory=list)
    groups: list[list[str]] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)
    """The most recent last."""
    apart: list[str] = field(default_factory=list)
    """Files that did not compile in their group."""

    def uses_header(self, source: Source) -> bool:
        """Only a file that includes all of it anyway, so that it changes no meaning."""
        has_all = set(self.headers) <= set(source.torch_headers)
        return bool(self.headers) and has_all and not source.standalone

    def units(self) -> list[tuple[int, list[str]]]:
        """Each group's number and its present members, and then the single files."""
        out = {*self.edited, *self.apart}
        together = [(n, [p for p in group if p not in out]) for n, group in enumerate(self.groups)]
        alone = [(n, [p]) for n, group in enumerate(self.groups) for p in group if p in out]
        return [(number, members) for number, members in (*together, *alone) if members]

    def note_edits(self, paths: Sequence[str]) -> None:
        """Many at once are a checkout or a reformatting, and not work in progress."""
        if len(paths) <= _MAX_EDITS_AT_ONCE:
            self.edited = [*(p for p in self.edited if p not in paths), *paths][-MAX_EDITED:]


def common_headers(sources: Collection[Source]) -> list[str]:
    """As many of torch's headers as at least half of the files have in common."""
    users, chosen = [source for source in sources if not source.standalone], set()
    enough = max(len(users) / 2, MIN_HEADER_USERS)
    for header, _ in Counter(h for each in users for h in each.torch_headers).most_common():
        remaining = [each for each in users if header in each.torch_headers]
        if len(remaining) >= enough:
            users = remaining
            chosen.add(header)
    return [header for header in users[0].torch_headers if header in chosen] if chosen else []


def arrange(layout: Layout, sources: Mapping[str, Source], jobs: int) -> None:
    """Keep each file where it is if it still fits there, and find a place for the others."""
    users = sum(map(layout.uses_header, sources.values()))
    if users < max(len(sources) / 3, MIN_HEADER_USERS):
        layout.headers = common_headers(sources.values())

    def fits(path: str, group: Sequence[str]) -> bool:
        source = sources[path]
        return not any(
            source.standalone
            or other.standalone
            or layout.uses_header(source) != layout.uses_header(other)
            or source.clashes_with(other)
            for other in (sources[member] for member in group)
        )

    groups: list[list[str]] = []
    for old in layout.groups:
        groups.append([])
        for path in filter(sources.__contains__, old):
            if fits(path, groups[-1]):
                groups[-1].append(path)
    placed, fresh = {path for group in groups for path in group}, list[list[str]]()
    new = [path for path in sources if path not in placed]
    size = min(GROUP_SIZE, -(-len(new) // jobs))
    for path in new:
        group = next((each for each in fresh if len(each) < size and fits(path, each)), None)
        if group is None:
            fresh.append(group := [])
        group.append(path)
    layout.groups = groups + fresh
