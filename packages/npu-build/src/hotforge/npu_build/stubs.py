"""Lets a wheel be loaded on a machine that has only a project's stubs of CANN.

Stubs are written for the linker, which lets a shared library leave symbols undefined. So they
usually lack some of CANN's functions, and the loader would stop at those, short of a real fault.
"""

import logging
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path

from hotforge.core import process
from hotforge.npu_build import cann, toolchain
from hotforge.npu_build.target import Target

_CANNS_SYMBOL = re.compile(r"(_Z\d+)?(acl|rt[A-Z]|Hccl|Msprof|Aml)|_Z(T[VIS])?NK?(2ge|4gert|3atb)")
"""Matches the start of a function of CANN's, or of anything in one of its namespaces."""
_LIBRARY = "missing-stubs.so"

_log = logging.getLogger(__name__)


def folders(root: Path) -> list[Path]:
    """List the folders in which a project builds stubs, its own before those of its submodules."""
    scripts = root.glob(f"third_party/**/{cann.STUB_SCRIPT}")
    return [path.parent for path in sorted(scripts, key=lambda path: (len(path.parts), path))]


def complete(stubs: Sequence[Path], site: Path, target: Target) -> dict[str, str]:
    """Define CANN's symbols that the wheel in `site` uses and that `stubs` lack.

    Return the variables with which a process that starts in `site` gets them.
    """
    libraries = sorted(site.rglob("*.so"))
    if not stubs or not libraries:
        return {}
    missing = _symbols("--undefined-only", libraries)
    first_of_each_name = {path.name: path for path in reversed(stubs)}
    missing -= _symbols("--defined-only", [*libraries, *first_of_each_name.values()])
    if not (names := sorted(filter(_CANNS_SYMBOL.match, missing))):
        return {}
    source = site.parent / "missing-stubs.c"
    source.write_text("".join(f"long {name}(void) {{ return 0; }}\n" for name in names))
    argv = [*toolchain.find(target).driver, "-shared", "-fPIC", "-x", "c", str(source)]
    process.run([*argv, "-o", _LIBRARY], cwd=site.parent).check("completing CANN's stubs")
    _log.warning(
        "the stubs lack %d of CANN's symbols, which only a machine with the toolkit can check: %s",
        len(names),
        textwrap.shorten(", ".join(reversed(names)), 200, placeholder=" ..."),
    )
    return {"LD_PRELOAD": f"../{_LIBRARY}"}  # An absolute path might have a space or a colon.


def _symbols(option: str, libraries: Sequence[Path]) -> set[str]:
    argv = ["nm", "--dynamic", "--portability", option, *map(str, libraries)]
    listing = process.run(argv).stdout  # nm passes over a file that it cannot read, and fails.
    return set(re.findall(r"^(\w+) [A-Za-z]\b", listing, re.MULTILINE))
