"""Which environment variables can affect a build or a training run.

The whole environment would make a useless cache key, since CI changes part of it on every run.
So a key holds the variables that tools are known to read, and those that the scripts mention.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

_READ_BY_TOOLS = re.compile(
    r"CC|CXX|AR|RANLIB|LD|LD(CXX)?SHARED|\w*FLAGS|\w*(LIBRARY|INCLUDE)_PATH|CPATH|LD_RUN_PATH"
    r"|SOURCE_DATE_EPOCH|DIST_EXTRA_CONFIG|_?PYTHON\w+|OMP_\w+"
    r"|(CMAKE|SKBUILD|MESON|SETUPTOOLS|HATCH|PKG_CONFIG|CYTHON|GCC|CARGO|MATURIN|PYO3)_\w+"
    r"|RUSTC_BOOTSTRAP|LIBS|CONFIG_SITE"
)
_INCIDENTAL = re.compile(
    r"PATH|(OLD)?PWD|SHLVL|TERM|TMPDIR|COLUMNS|LINES|NO_COLOR|VIRTUAL_ENV|(HOTFORGE|PYTEST)_\w+"
    r"|PYTHON(UNBUFFERED|DONTWRITEBYTECODE)"
)
_WORD = re.compile(rb"\b[A-Z][A-Z0-9_]*\b")
_SCRIPT = re.compile(
    r".*(\.(py|toml|cfg|cmake|sh|mk|build|in|ac|am)|build\.rs|Makefile|CMakeLists.txt)"
)
_LARGEST_SCRIPT = 1 << 20


def is_script(name: str) -> bool:
    return bool(_SCRIPT.fullmatch(name))


def words(text: bytes) -> set[str]:
    return {word.decode() for word in _WORD.findall(text)}


def named_in(scripts: Iterable[Path]) -> set[str]:
    found: set[str] = set()
    for path in scripts:
        if os.access(path, os.R_OK) and path.is_file() and path.stat().st_size <= _LARGEST_SCRIPT:
            found |= words(path.read_bytes())
    return found


def relevant(mentioned: Iterable[str]) -> dict[str, str]:
    names = set(mentioned)
    # A word such as MYLIB_ is the start of names that the script puts together.
    stems = tuple(name for name in names if name.endswith("_"))
    return {
        name: value
        for name, value in os.environ.items()
        if (name in names or name.startswith(stems) or _READ_BY_TOOLS.fullmatch(name))
        and not _INCIDENTAL.fullmatch(name)
    }
