"""NVIDIA's driver and toolkit."""

import re

from hotforge.probes.host import Host
from hotforge.probes.record import Record
from hotforge.probes.result import Result, degraded, missing, ok
from hotforge.probes.text import first


class Cuda(Record):
    version: str | None
    """The newest CUDA that the driver runs. Without a driver, the toolkit's."""
    driver: str | None
    toolkit: str | None
    nvcc: str | None
    devices: tuple[str, ...]


def cuda(host: Host) -> Result[Cuda]:
    homes = filter(None, (host.env("CUDA_HOME"), host.env("CUDA_PATH"), "/usr/local/cuda"))
    found = (host.which("nvcc", f"{home}/bin") for home in homes)
    nvcc, smi = host.which("nvcc") or next(filter(None, found), None), host.which("nvidia-smi")
    if not nvcc and not smi:
        fix = "install NVIDIA's driver and the CUDA toolkit, or set CUDA_HOME"
        return missing("there is no nvidia-smi and no nvcc", fix)
    toolkit = first(r"release (\d+\.\d+)", host.run([nvcc, "--version"]).text) if nvcc else None
    value = Cuda(toolkit, None, toolkit, nvcc, ())
    fix = "install or load NVIDIA's driver; for a container, pass --gpus all"
    if not smi:
        return degraded(value, f"CUDA toolkit {toolkit}, but no driver (nvidia-smi)", fix)
    nodes = [f"/dev/{name}" for name in host.names("/dev", r"nvidia(\d+|ctl)")]
    # A batch job sees only its own devices. The rest of the table names users' programs.
    state = {"HOTFORGE_DEVICES": repr(host.read("/proc/self/cgroup"))}
    header = host.run([smi], keep=r"^.*Version ?:.*", env=state, depends=nodes)
    if not header.ok:
        return degraded(value, f"nvidia-smi fails: {header.complaint}", fix)
    listed = host.run([smi, "-L"], keep=r"^GPU \d+: [^(\n]*", env=state, depends=nodes)
    value = value._replace(
        version=first(r"CUDA (?:UMD )?Version ?: *(\d+\.\d+)", header.text) or toolkit,
        driver=first(r"(?:Driver|KMD) Version ?: *(\d[\d.]*)", header.text),
        devices=tuple(re.findall(r"^GPU \d+: (.*\S)", listed.text, re.MULTILINE)),
    )
    parts = [f"CUDA {value.version}", f"toolkit {toolkit or 'not found'}", *set(value.devices)]
    return ok(value, ", ".join(parts))
