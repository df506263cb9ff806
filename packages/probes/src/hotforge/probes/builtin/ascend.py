"""Huawei's CANN and Ascend devices."""

import os
import re
from collections.abc import Iterator

from hotforge.probes.host import Host
from hotforge.probes.record import Record
from hotforge.probes.result import Result, degraded, denied, missing, ok
from hotforge.probes.text import first, numbers

_DEFAULT_HOME = "/usr/local/Ascend"
_MANAGER = "/dev/davinci_manager"
_PARTS = ("", "toolkit/", "compiler/", "runtime/", "opp/", "share/info/runtime/")


class Ascend(Record):
    version: str | None
    """CANN's release."""
    path: str | None
    driver: str | None
    devices: tuple[str, ...]


def ascend(host: Host) -> Result[Ascend]:
    path = next(filter(host.exists, _homes(host)), None)
    smi = host.which("npu-smi")
    if not path and not smi:
        fix = "install CANN, and source its set_env.sh"
        return missing(
            f"there is no CANN in ASCEND_HOME_PATH or {_DEFAULT_HOME}, and no npu-smi", fix
        )
    value = Ascend(_release(host, path) if path else None, path, None, ())
    name = f"CANN {value.version or 'of unknown version'}" if path else "no CANN"
    fix = "install the Ascend driver; for a container, pass /dev/davinci* and npu-smi"
    if not smi:
        return degraded(value, f"{name}, but no driver (npu-smi)", fix)
    nodes = [f"/dev/{each}" for each in host.names("/dev", r"davinci.*")]
    output = host.run([smi, "info"], keep=r"\A(?:(?!.*Process id).*\n?)+", depends=nodes)
    if not output.ok and _MANAGER in nodes and not host.may_use(_MANAGER):
        fix = "join the group that owns it, usually HwHiAiUser"
        return denied(value, f"{name}, but this user may not open {_MANAGER}", fix)
    if not output.ok:
        return degraded(value, f"{name}, but npu-smi fails: {output.complaint}", fix)
    value = value._replace(
        driver=first(r"Version: *(\d[\w.]*)", output.text), devices=devices(output.text)
    )
    if not path:
        return degraded(value, "a driver, but no CANN", "install CANN, and source its set_env.sh")
    if not value.devices:
        return degraded(value, f"{name}, but npu-smi lists no device", fix)
    return ok(value, f"{name}, {len(value.devices)} of {value.devices[0]}")


def devices(table: str) -> tuple[str, ...]:
    """List the devices in npu-smi's table: the rows with a number, a name and a health."""
    return tuple(re.findall(r"^\| *\d+ +(\S+) *\| *[A-Za-z]+ *\|", table, re.MULTILINE))


def _homes(host: Host) -> Iterator[str]:
    yield from filter(None, map(host.env, ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME")))
    for base in (_DEFAULT_HOME, f"{host.env('HOME')}/Ascend"):
        yield f"{base}/cann"
        for name in sorted(host.names(base, r"cann-\d.*"), key=lambda n: numbers(n[5:]))[::-1]:
            yield f"{base}/{name}"
        yield f"{base}/ascend-toolkit/latest"


def _release(host: Host, path: str) -> str | None:
    """Return CANN's release. `Version=` is the last resort, since it numbers a component."""
    texts = "".join(
        host.read(f"{path}/{part}version.info", r"^(Version|version_dir)=.*") or ""
        for part in _PARTS
    )
    return (
        first(r"^version_dir=(?:cann-)?(\d\S*)", texts)
        or first(r"(\d+\.\d\S*)", os.path.basename(host.realpath(path)))
        or first(r"^Version=(\d\S*)", texts)
    )
