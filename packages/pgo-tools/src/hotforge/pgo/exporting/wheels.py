"""What an export adds for wheels: a script that picks each Python's profile for cibuildwheel."""

import json
import shlex
from collections.abc import Mapping, Sequence

from hotforge.core import UsageError
from hotforge.pgo.exporting.rendering import render
from hotforge.pgo.profiles.bundle import Bundle
from hotforge.pgo.python import interpreter

SELECT = "select"


def folders(bundles: Sequence[Bundle]) -> list[str]:
    """Where each bundle's files go in the export. Several get a folder each, such as cp312/."""
    if len(bundles) == 1:
        return [""]
    kinds = {(each.package, each.compiler.family == "rustc") for each in bundles}
    tags = [interpreter.tag_of(each.python_abi or "") for each in bundles]
    if len(kinds) > 1 or len({*tags}) < len(tags) or not all(e.python_abi for e in bundles):
        raise UsageError(
            "several profiles must be of one release's wheels, each for another Python",
            "give the bundles that one pgo.build wrote, or export each with its own --to",
        )
    return [f"{tag}/" for tag in tags]


def variables(bundles: Sequence[Bundle], export: str) -> dict[str, str]:
    """The values for cibuildwheel's `environment`. `export` is the folder's path in the project."""
    selected = f"$(sh {shlex.quote(f'{export}/{SELECT}')})"
    if bundles[0].compiler.family != "rustc":
        has_clang = any(each.compiler.family == "clang" for each in bundles)
        return {"PATH": f"{selected}:$PATH"} | ({"CC": "cc", "CXX": "c++"} if has_clang else {})
    lto = [flag.partition("=")[2] or "fat" for flag in bundles[0].flags if flag.startswith("-Clto")]
    found = {"RUSTC_WRAPPER": selected, "CARGO_PROFILE_RELEASE_BUILD_OVERRIDE_OPT_LEVEL": "0"}
    return found | ({"CARGO_PROFILE_RELEASE_LTO": lto[-1]} if lto else {})


def line(values: Mapping[str, str]) -> str:
    pairs = (f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in values.items())
    return f"environment = {{ {', '.join(pairs)} }}"


def script(bundles: Sequence[Bundle], export: str) -> bytes:
    facts = {
        "part": "rustc" if bundles[0].compiler.family == "rustc" else "bin",
        "line": line(variables(bundles, export)),
        "folders": {e.python_abi: f for e, f in zip(bundles, folders(bundles), strict=True)},
    }
    return render(SELECT, facts)
