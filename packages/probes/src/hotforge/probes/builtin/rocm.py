"""AMD's ROCm and its tools."""

import os

from hotforge.probes.host import Host
from hotforge.probes.record import Record
from hotforge.probes.result import Result, degraded, denied, missing, ok
from hotforge.probes.text import first, numbers, version_in

_DEFAULT_HOME = "/opt/rocm"
_DEVICE = "/dev/kfd"
_DRIVER = "/sys/module/amdgpu/version"


class Rocm(Record):
    version: str | None
    path: str | None
    rocprofiler_sdk: str | None
    amdsmi: str | None
    amdgpu: str | None
    ai_nics: tuple[str, ...]


def rocm(host: Host) -> Result[Rocm]:
    path = home(host)
    smi_output = smi(host, None, "version")
    if not path and not smi_output:
        fix = "install ROCm, or set ROCM_PATH to it"
        return missing(f"there is no ROCm in ROCM_PATH or {_DEFAULT_HOME}, and no amd-smi", fix)
    value = Rocm(
        version=(path and _release(host, path)) or first(r"ROCm version:\s*(\d[\d.]*)", smi_output),
        path=path,
        rocprofiler_sdk=sdk_version(host, path) if path else None,
        amdsmi=amdsmi_version(smi_output),
        amdgpu=amdgpu_version(smi_output) or version_in(host.read(_DRIVER)),
        ai_nics=ai_nics(smi(host, None, "static")),
    )
    name = f"ROCm {value.version or 'of unknown version'}"
    if not host.exists(_DEVICE):
        fix = "load the amdgpu driver; for a container, pass --device /dev/kfd --device /dev/dri"
        return degraded(value, f"{name} is installed, but there is no {_DEVICE}", fix)
    if not host.may_use(_DEVICE):
        fix = "sudo usermod -aG render,video $USER, and log in again"
        return denied(value, f"{name}, but this user may not open {_DEVICE}", fix)
    return ok(value, name)


def home(host: Host) -> str | None:
    versions = sorted(host.names("/opt", r"rocm-\d.*"), key=lambda name: numbers(name[5:]))
    paths = [host.env("ROCM_PATH"), _DEFAULT_HOME, *(f"/opt/{name}" for name in reversed(versions))]
    return next((path for path in paths if path and host.exists(path)), None)


def _release(host: Host, path: str) -> str | None:
    for name in host.names(f"{path}/.info", r"version.*"):
        if version := version_in(host.read(f"{path}/.info/{name}")):
            return version
    for folder in ("include/rocm-core", "include"):
        if version := _defined(host, f"{path}/{folder}/rocm_version.h", "ROCM"):
            return version
    return version_in(os.path.basename(host.realpath(path)))


def sdk_version(host: Host, path: str) -> str | None:
    return _defined(host, f"{path}/include/rocprofiler-sdk/version.h", "ROCPROFILER(?:_SDK)?")


def _defined(host: Host, header: str, prefix: str) -> str | None:
    text = host.read(header, rf"^[ \t]*#[ \t]*define[ \t]+{prefix}_VERSION_.*")
    parts = [first(rf"_VERSION_{part}\s+(\d+)", text) for part in ("MAJOR", "MINOR", "PATCH")]
    by_parts = ".".join(filter(None, parts)) if all(parts) else None
    return first(r'_VERSION_STRING\s+"(\d+\.\d+\.\d+)', text) or by_parts


def smi(host: Host, path: str | None, command: str) -> str:
    """Return amd-smi's output, or "" if it fails. Serial numbers are left out."""
    tool = (path and host.which("amd-smi", f"{path}/bin")) or host.which("amd-smi")
    for folder in filter(None, (host.env("ROCM_PATH"), _DEFAULT_HOME, home(host))):
        tool = tool or host.which("amd-smi", f"{folder}/bin")
    if not tool:
        return ""
    output = host.run(
        [tool, command],
        keep=r"(?i)^.*NETDEV\s*:.*" if command == "static" else None,
        # A device can be renamed or its driver reloaded, so those are made part of the key.
        env={"HOTFORGE_DEVICES": repr((host.read(_DRIVER), host.names("/sys/class/net", ".*")))},
        variables=("ROCM_PATH", "PYTHONPATH"),
        depends=[_DEVICE],
    )
    return output.text if output.ok else ""


def amdsmi_version(text: str) -> str | None:
    return first(r"AMDSMI (?:Tool|Library version):\s*(\d+(?:\.\d+)+)", text)


def amdgpu_version(text: str) -> str | None:
    return first(r"amdgpu version:\s*(\d+(?:\.\d+)+)", text)


def ai_nics(text: str) -> tuple[str, ...]:
    names = (first(r"(?i)NETDEV[ \t]*:[ \t]*(\S+)", line) for line in text.splitlines())
    return tuple(dict.fromkeys(name for name in names if name and name != "N/A"))
