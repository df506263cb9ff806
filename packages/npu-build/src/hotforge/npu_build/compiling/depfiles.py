"""Reads and writes the makefile rules in which compilers list what they included."""

import os
import re
from collections.abc import Iterable
from pathlib import Path


def read(depfile: Path) -> list[str]:
    """Return the rule's prerequisites."""
    rule = os.fsdecode(depfile.read_bytes()).replace("\\\n", " ").partition(": ")[2]
    words = re.findall(r"(?:\\[ #]|\S)+", rule.partition("\n")[0])
    return [
        re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") if "\\" in word or "$" in word else word
        for word in words
    ]


def replace(depfile: Path, prerequisites: Iterable[str]) -> None:
    """Give the rule other prerequisites."""
    target = os.fsdecode(depfile.read_bytes()).partition(": ")[0]
    words = (re.sub(r"([ #])", r"\\\1", name).replace("$", "$$") for name in prerequisites)
    depfile.write_bytes(os.fsencode(" \\\n ".join([f"{target}:", *words]) + "\n"))
