"""Turns the manifest of an older profile bundle into one of the current version."""

from typing import Any

Manifest = dict[str, Any]

_FOR_LINKS = ("-Wl,-mllvm,", "-Wl,--undefined-version", "-Wl,-u,__udivti3", "-fuse-ld=lld")
_UNSAFE_FLAGS = ("-fno-plt", "-fno-semantic-interposition")


def upgraded(manifest: Manifest) -> Manifest:
    for version, step in ((1, _from_version_1), (2, _from_version_2), (3, _from_version_3)):
        if manifest["version"] == version:
            manifest = manifest | step(manifest) | {"version": version + 1}
    return manifest


def _from_version_1(manifest: Manifest) -> Manifest:
    return {
        "transforms": ["bolt"] if manifest["bolt"] else [],
        "default_flags": [],
        "plain_compiler": None,
        "source_date": None,
        "remedies": {},
        "units": [],
        "binaries": {},
    }


def _from_version_2(manifest: Manifest) -> Manifest:
    """Version 2 cannot tell what a flag forced from what hotforge chose, so unsafe parts go."""
    old, notes = manifest["remedies"], []
    dropped = [flag for flag in manifest["flags"] if flag in _UNSAFE_FLAGS]
    left_out = list(dropped)
    if old.get("dispatch"):
        left_out.append(f"a second copy for {old['dispatch']}")
    if left_out:
        notes.append(f"the bundle's recipe has {', '.join(left_out)}, which this build leaves out")
    if old.get("own_libraries"):
        notes.append("the bundle's recipe links libraries in, which now needs --link-libraries")
    has_allocator = old.get("allocator", "system") != "system"
    if has_allocator or old.get("huge_pages"):
        notes.append("the bundle's allocator and huge pages now need --allocator and --huge-pages")
    slabs = "slab allocator with huge pages" if old.get("huge_pages") else "slab allocator"
    return {
        "flags": [flag for flag in manifest["flags"] if flag not in dropped],
        "is_outdated": True,
        "withheld_flags": [],
        "remedies": {"slabs": slabs} if has_allocator else {},
        "cpu": old.get("cpu", ""),
        "trained": old.get("binaries") or None,
        "notes": notes,
    }


def _from_version_3(manifest: Manifest) -> Manifest:
    """Its flags were for every call of the compiler, links among them."""

    def for_compiling(flags: list[str]) -> list[str]:
        kept = (flag for flag in flags if not flag.startswith(_FOR_LINKS))
        return ["-flto" if flag.startswith("-flto") else flag for flag in kept]

    interposing = ["-fsemantic-interposition"] * (manifest["compiler"]["family"] == "clang")
    return {
        "flags": for_compiling(manifest["flags"]),
        "late_flags": for_compiling(manifest["late_flags"]),
        "default_flags": manifest["default_flags"] + interposing,
        "hot": [],
    }
