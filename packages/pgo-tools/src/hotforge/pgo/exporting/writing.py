"""The exported files, from a bundle."""

import os
import re
import shlex
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import jinja2

from hotforge.core import process
from hotforge.core.credentials import without_credentials
from hotforge.pgo import assets
from hotforge.pgo.profiles import functions, gcno, profdata
from hotforge.pgo.profiles.bundle import Bundle
from hotforge.pgo.remedies import REMEDIES
from hotforge.pgo.toolchains.llvm_profiles import MERGED
from hotforge.pgo.toolchains.recipe import Recipe

_OWNER_FOLDER = re.compile(r"(?m)^[^#\n]*/(?=[^/\n]+[:;][^/\n]+$)")
_DRIVERS = {"CC": ("cc", "gcc", "clang"), "CXX": ("c++", "g++", "clang++"), "FC": ("gfortran",)}


def contents(bundle: Bundle, recipe: Recipe, folder: str) -> dict[str, bytes]:
    """Each file by its path in the export. `folder` is where that lies in the project."""
    family = bundle.compiler.family
    remedies = [
        each
        for name, option in recipe.remedies.items()
        if (each := REMEDIES[name].exported(option))
    ]
    version = ".".join(map(str, bundle.compiler.version[: recipe.toolchain.version_parts]))
    lto = [flag for flag in recipe.flags if flag.startswith("-Clto")]
    left_out = {
        *lto,
        *bundle.withheld_flags,
        *(f for f in recipe.flags if without_credentials(f) != f),
    }
    facts: dict[str, object] = {
        "family": family,
        "version": version,
        "folder": folder,
        "flags": [flag for flag in recipe.all_flags if flag not in left_out],
        "lto": lto[-1].partition("=")[2] or "fat" if lto else "",
        "default_flags": [*bundle.default_flags, *recipe.toolchain.leading_flags],
        "without_lto": _in_project(recipe.without_lto),
        "untouched": _in_project(recipe.untouched),
        "units": _trained_units(bundle) if family == "gcc" else [],
        "remedies": remedies,
        "programs": [os.path.basename(each) for each in bundle.trained or ()],
        **compiler_names(bundle),
    }
    names = ["rustc"] if family == "rustc" else ["compile", "hotforge.cmake", "hotforge.ini"]
    found = {name: _render(name, facts) for name in ("env.sh", *names)}
    for variable, drivers in _DRIVERS.items() if family != "rustc" else ():
        preferred = facts[variable.lower()]
        script = _render(
            "driver", {"variable": variable, "preferred": preferred, "usual": drivers[0]}
        )
        found |= {f"bin/{name}": script for name in drivers}
    if family == "clang" and recipe.has_c_lto:
        for tool in ("ar", "ranlib", "nm"):
            script = _render("archiver", {"tool": tool, "version": version})
            found |= dict.fromkeys([f"bin/{tool}", f"bin/llvm-{tool}"], script)
    found |= {each.source: (assets.FOLDER / each.source).read_bytes() for each in remedies}
    return found | {f"profile/{name}": data for name, data in profile(bundle, recipe).items()}


def _in_project(paths: Iterable[str]) -> list[str]:
    """The ends by which the script knows sources that lay at these paths in the workspace."""
    return [f"/{path.partition('/')[2].rpartition('*')[2].lstrip('/')}" for path in paths]


def compiler_names(bundle: Bundle) -> dict[str, str]:
    """What distributions call the bundle's compilers."""
    family, major = bundle.compiler.family, bundle.compiler.version[0]
    cxx = "clang++" if family == "clang" else "g++"
    return {"cc": f"{family}-{major}", "cxx": f"{cxx}-{major}", "fc": f"gfortran-{major}"}


def profile(bundle: Bundle, recipe: Recipe) -> dict[str, bytes]:
    """The profile's files. In clang's, a static function loses the folder of its source."""
    if bundle.compiler.family == "gcc":
        return gcno.for_gcc(bundle.profile)
    if bundle.compiler.family == "rustc":
        return {MERGED: bundle.profile[MERGED]}
    tool = recipe.toolchain.profiles.llvm_profdata
    with tempfile.TemporaryDirectory() as name:
        merged, text = Path(name, MERGED), Path(name, "profile.proftext")
        merged.write_bytes(bundle.profile[MERGED])
        text.write_bytes(os.fsencode(_OWNER_FOLDER.sub("", profdata.as_text(merged, tool))))
        process.run([str(tool), "merge", "-o", merged, text]).check("rewriting the profile")
        return {MERGED: merged.read_bytes()}


def _trained_units(bundle: Bundle) -> list[tuple[str, ...]]:
    """The longest path first, since the first that fits wins. Of one source, the hottest unit."""
    counts: Counter[str] = Counter()
    for each in functions.read(bundle.profile):
        counts[each.key.partition(".gcda")[0]] += each.count
    trained = (tuple(unit) for unit in bundle.units if unit[0] in counts)
    return sorted(trained, key=lambda unit: (-len(unit[1]), -counts[unit[0]]))


def _render(name: str, facts: dict[str, object]) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        undefined=jinja2.StrictUndefined,
        comment_start_string="{##",
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "word": shlex.quote,
        "words": _words,
        "link_arg": "-Clink-arg={}".format,
    }
    return os.fsencode(environment.get_template(f"{name}.jinja").render(facts))


def _words(words: Iterable[str]) -> str:
    return shlex.join(words)
