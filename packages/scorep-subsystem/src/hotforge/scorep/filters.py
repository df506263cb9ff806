"""Decides which regions are recorded: by --include and --exclude, and by a Score-P filter file."""

import fnmatch
import re
from collections.abc import Callable, Sequence

from hotforge.core.errors import UsageError

_BLOCKS = {"SCOREP_FILE_NAMES_BEGIN": "FILE", "SCOREP_REGION_NAMES_BEGIN": "REGION"}
_COMMENT = re.compile(r"(?<!\\)#.*")
_WORD = re.compile(r"(?:\\.|[^\s\\])+")
_GLOB_PART = re.compile(r"\\(.)|\[\^|.", re.DOTALL)


def matcher(patterns: Sequence[str]) -> Callable[[str], object]:
    """A module's pattern covers its submodules. A function's covers those defined inside it."""
    forms = []
    for pattern in patterns:
        endings = ("", ".*") if ":" in pattern else (":*", ".*:*")
        forms += [pattern + ending for ending in endings]
    return re.compile("|".join(map(fnmatch.translate, forms))).match


class FilterFile:
    """The rules of a `SCOREP_FILTERING_FILE`. In each kind of block, the last match decides."""

    def __init__(self, text: str) -> None:
        self._rules: dict[str, list[tuple[str, bool]]] = {"FILE": [], "REGION": []}
        block = action = ""
        for number, line in enumerate(text.split("\n"), 1):
            for word in _WORD.findall(_COMMENT.sub("", line)):
                is_keyword = word in _BLOCKS or word.endswith("_NAMES_END")
                if not block and word in _BLOCKS:
                    block = _BLOCKS[word]
                elif block and word == f"SCOREP_{block}_NAMES_END":
                    block = action = ""
                elif block and word in ("INCLUDE", "EXCLUDE"):
                    action = word
                elif not action or is_keyword:
                    raise UsageError(
                        f"SCOREP_FILTERING_FILE has an unexpected {word} in line {number}",
                        "put each pattern after INCLUDE or EXCLUDE, in a block such as "
                        "SCOREP_REGION_NAMES_BEGIN ... SCOREP_REGION_NAMES_END",
                    )
                elif word not in ("MANGLED", "DEMANGLED"):  # Python's names have one form.
                    self._rules[block].append((_python_glob(word), action == "EXCLUDE"))

    def excludes(self, name: str, file: str) -> bool:
        """Whether a region is left out. No region of an excluded file is recorded."""
        return (bool(file) and self._last_match("FILE", file)) or self._last_match("REGION", name)

    def _last_match(self, block: str, text: str) -> bool:
        for pattern, is_excluded in reversed(self._rules[block]):
            if fnmatch.fnmatchcase(text, pattern):
                return is_excluded
        return False


def _python_glob(pattern: str) -> str:
    """Score-P uses C's fnmatch, which has backslash escapes and negates a set with ^ too."""

    def translate(part: re.Match[str]) -> str:
        if part[1] is not None:
            return f"[{part[1]}]" if part[1] in "*?[" else part[1]
        return "[!" if part[0] == "[^" else part[0]

    return _GLOB_PART.sub(translate, pattern)
