"""The exported files, from a bundle."""

import os
import re
from collections.abc import Iterable, Mapping

from hotforge.core.credentials import without_credentials
from hotforge.pgo import assets
from hotforge.pgo.exporting import profile_files
from hotforge.pgo.exporting.rendering import render
from hotforge.pgo.profiles.bundle import Bundle
from hotforge.pgo.profiles.profdata import ATTRIBUTES
from hotforge.pgo.recording import command_line
from hotforge.pgo.remedies import REMEDIES
from hotforge.pgo.toolchains.c_family import INLINES_STRCMP, STRCMP_HEADER, CToolchain
from hotforge.pgo.toolchains.exported_shell import MANIFEST
from hotforge.pgo.toolchains.recipe import Recipe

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
        "manifest": MANIFEST,
        "flags": [flag for flag in recipe.flags if flag not in left_out],
        "codegen_flags": recipe.codegen_flags,
        "lto": lto[-1].partition("=")[2] or "fat" if lto else "",
        "remedies": remedies,
        **compiler_names(bundle),
    }
    found = {"env.sh": render("env.sh", facts)}
    if isinstance(recipe.toolchain, CToolchain):
        facts |= _for_c_compilers(bundle, recipe, recipe.toolchain)
        names = ["compile", "hotforge.cmake", "hotforge.ini", *["respell.awk"] * (family == "gcc")]
        found |= {name: render(name, facts) for name in names} | _drivers(bundle)
    else:
        found["rustc"] = render("rustc", facts | {"has_attributes": ATTRIBUTES in bundle.profile})
    if family == "clang" and recipe.has_c_lto:
        for tool in ("ar", "ranlib", "nm"):
            script = render("archiver", {"tool": tool, "version": version})
            found |= dict.fromkeys([f"bin/{tool}", f"bin/llvm-{tool}"], script)
    copied = [*(each.source for each in remedies), *_headers(recipe)]
    found |= {name: (assets.FOLDER / name).read_bytes() for name in copied}
    profile = profile_files.contents(bundle, recipe)
    return found | {f"profile/{name}": data for name, data in profile.items()}


def _for_c_compilers(bundle: Bundle, recipe: Recipe, toolchain: CToolchain) -> Mapping[str, object]:
    """`compile` reads a command line by the lists that hotforge itself uses."""
    suffixes = "|".join(map(re.escape, command_line.SOURCE_SUFFIXES))
    return {
        "wrapper": command_line,
        "response_with_sources": rf"""({suffixes})["']?(\s|$)|(^|\s)["']?(-I|@)""",
        "launchers": command_line.LAUNCHERS,
        "no_compiler_cache": {"CCACHE_DISABLE": "1", "SCCACHE_RECACHE": "1"},
        "default_flags": [
            *bundle.default_flags,
            *["-Qunused-arguments"] * (toolchain.family == "clang"),
        ],
        "reproducible_flags": toolchain.reproducible_flags,
        "for_weak_pragmas": toolchain.for_weak_pragmas,
        "headers": _headers(recipe),
        "is_main_hot": profile_files.is_main_hot(bundle, recipe),
        "has_lto": recipe.has_c_lto,
        "link_flags": toolchain.lto_link_flags(recipe.all_flags) * recipe.has_c_lto,
        "knows_hot_sources": bool(bundle.hot),
        "merged": _in_project(e.path for e in bundle.hot if e.form == "merged" and not e.reason),
        "untouched": _in_project(
            each.path for each in bundle.hot if each.form not in ("merged", "alone")
        ),
        "sources": profile_files.sources(bundle) if toolchain.family == "gcc" else [],
        "programs": [os.path.basename(each) for each in bundle.trained or ()],
    }


def _headers(recipe: Recipe) -> list[str]:
    """The assets that every source includes first."""
    return [STRCMP_HEADER] if INLINES_STRCMP in recipe.flags else []


def _drivers(bundle: Bundle) -> dict[str, bytes]:
    """A script for each name by which a build may call a compiler."""
    found, is_gcc = {}, bundle.compiler.family == "gcc"
    for variable, usual in _DRIVERS.items():
        if variable == "FC" and not is_gcc:
            continue
        preferred = compiler_names(bundle)[variable.lower()]
        fallback = preferred.rpartition("-")[0]
        for_machine = [f"{bundle.machine}-linux-gnu-{each}" for each in (fallback, preferred)]
        facts = {"variable": variable, "preferred": preferred, "fallback": fallback}
        for name in (*usual, preferred, *for_machine * is_gcc):
            found[f"bin/{name}"] = render("driver", facts | {"name": name})
    return found


def _in_project(paths: Iterable[str]) -> list[str]:
    """The ends by which the script knows sources that lay at these paths in the workspace."""
    inside = (re.sub(r"^src/((hotforge-)?build/)?|.*\*/?", "", path) for path in paths)
    return [f"/{path}" for path in inside]


def compiler_names(bundle: Bundle) -> dict[str, str]:
    """What distributions call the bundle's compilers."""
    family, major = bundle.compiler.family, bundle.compiler.version[0]
    cxx = "clang++" if family == "clang" else "g++"
    return {"cc": f"{family}-{major}", "cxx": f"{cxx}-{major}", "fc": f"gfortran-{major}"}
