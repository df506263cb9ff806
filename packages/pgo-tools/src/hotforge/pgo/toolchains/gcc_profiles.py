"""Handles gcc's profiles, which have a counter file for each compilation."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from hotforge.core import HotforgeError
from hotforge.pgo.profiles import functions, gcda, gcno
from hotforge.pgo.profiles.functions import Counted
from hotforge.pgo.toolchains.base import NOWHERE, Listing, ProfileTools


class GccProfiles(ProfileTools):
    llvm_profdata = None

    def counting_into(self, raw: Path) -> dict[str, str]:
        return {"GCOV_PREFIX": str(raw), "GCOV_PREFIX_STRIP": str(NOWHERE.count("/"))}

    def merge(self, raw: Path, profile: Path) -> None:
        # Each process has already added its counts to these files, under a lock.
        for path in raw.glob("*.gcda"):
            shutil.copy(path, profile)

    def combine(self, parts: Sequence[tuple[int, Path]], profile: Path) -> None:
        for name in {path.name for _, folder in parts for path in folder.glob("*.gcda")}:
            paths = ((weight, folder / name) for weight, folder in parts)
            found = ((weight, path.read_bytes()) for weight, path in paths if path.exists())
            try:
                (profile / name).write_bytes(gcda.combined(found))
            except ValueError as problem:
                fix = "see whether the disk was full where they were saved, and leave those out"
                raise HotforgeError(f"cannot add up the counts of {name}: {problem}", fix) from None

    def counts(self, profile: Path) -> dict[str, int]:
        result: dict[str, int] = {}
        for path in profile.glob("*.gcda"):
            try:
                found = gcda.counts(path.read_bytes())
            except ValueError as problem:
                raise HotforgeError(
                    f"cannot read the profile {path.name}: {problem}",
                    "train again, and let every process end by itself",
                ) from None
            result |= {f"{path.name}:{function}": count for function, count in found.items()}
        return result

    def unused(self, counted: Sequence[Counted], listing: Listing) -> list[Counted]:
        listed = gcno.listed(listing.notes)
        keys = {functions.gcc_key(file, each.number, each.checksum) for file, each in listed}
        return [each for each in counted if each.key not in keys]
