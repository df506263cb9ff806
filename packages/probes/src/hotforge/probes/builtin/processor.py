"""The microarchitecture, by archspec's tables."""

from __future__ import annotations

import os
import sys

from hotforge.core.identity import file_identity
from hotforge.probes import memo
from hotforge.probes.host import Host
from hotforge.probes.record import Record
from hotforge.probes.result import Result, Unknown, ok

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_KEYS = "vendor_id|model name|flags|Features|CPU implementer|CPU part|cpu|uarch"


class Processor(Record):
    name: str
    family: str
    level: str
    """The best target of no particular vendor, such as x86_64_v3."""
    vendor: str
    features: tuple[str, ...]


def cpu_arch(host: Host) -> Result[Processor]:
    text = host.read("/proc/cpuinfo", r"\A(?:.+\n?)+")
    if not text:
        raise Unknown("cannot read /proc/cpuinfo", "mount /proc")
    pairs = (map(str.strip, line.partition(":")[::2]) for line in text.splitlines())
    info = {key: value for key, value in pairs if key in _KEYS.split("|")}
    family = _family(info, host._fact("machine"))
    # This keeps archspec's slow look-up for these very facts, which are read anew each time.
    key = ("archspec", _archspec_identity(), file_identity(__file__), family, info)
    if (found := memo.get(key)) is None:
        memo.put(key, found := _look_up(family, info))
    name, level, vendor = found.split("\n")
    reason = f"{name} ({level})" + (f", {info['model name']}" if "model name" in info else "")
    return ok(Processor(name, family, level, vendor, tuple(sorted(_features(info)))), reason)


def _family(info: dict[str, str], machine: str) -> str:
    """Return the architecture. cpuinfo decides, since it may be another machine's."""
    if "CPU implementer" in info:
        return "aarch64"
    if "POWER" in info.get("cpu", ""):
        return machine if machine.startswith("ppc") else "ppc64le"
    return "x86_64" if "vendor_id" in info and "flags" in info else machine


def _features(info: dict[str, str]) -> set[str]:
    return set((info.get("flags") or info.get("Features", "")).split())


def _archspec_identity() -> object:
    """Return a value that changes when archspec or its data does."""
    paths = (os.path.join(folder, "archspec", "__init__.py") for folder in sys.path)
    identity = next(map(file_identity, filter(os.path.exists, paths)), None)
    overrides = [os.environ.get(f"ARCHSPEC_{name}CPU_DIR") for name in ("", "EXTENSION_")]
    return os.urandom(8) if any(overrides) or not identity else identity


def _look_up(family: str, info: dict[str, str]) -> str:
    """Search archspec's tables. Its own `host()` reads only this machine's cpuinfo."""
    from archspec.cpu import TARGETS, detect, schema

    implementer = info.get("CPU implementer", "generic")
    arm_vendors = schema.TARGETS_JSON["conversions"]["arm_vendors"]
    vendor = info.get("vendor_id") or arm_vendors.get(implementer, implementer)
    power = int("".join(filter(str.isdecimal, info.get("cpu", "").partition(" ")[0])) or 0)

    features = detect.partial_uarch(features=_features(info)).features  # With those implied.

    def fits(target: Any) -> bool:
        if target.family.name != family:
            return False
        if family.startswith("ppc"):
            return bool(target.generation <= power)
        if family == "aarch64" and target.vendor == "generic":  # No flag tells Arm's levels.
            return bool(target.name == family)
        return target.vendor in (vendor, "generic") and target.features <= features

    def depth(target: Any) -> tuple[int, int]:
        return len(target.ancestors), len(target.features)

    fitting = list(filter(fits, TARGETS.values()))
    if not fitting:
        return f"{family}\n{family}\n{vendor}"
    level = max((each for each in fitting if each.vendor == "generic"), key=depth)
    same_part = [each for each in fitting if each.cpu_part == info.get("CPU part")]
    best = max((each for each in same_part or fitting if each > level), key=depth, default=level)
    return f"{best.name}\n{level.name}\n{vendor}"
