"""Slurm's commands, and whether they have a cluster."""

import os

from hotforge.probes.host import Host, check_output
from hotforge.probes.record import Record
from hotforge.probes.result import Result, degraded, missing, ok
from hotforge.probes.text import version_in
from hotforge.probes.tools import ASSETS

_FOLDERS = ("/etc/slurm", "/etc/slurm-llnl", "/run/slurm/conf")


class Slurm(Record):
    version: str | None
    sbatch: str
    config: str | None
    in_job: bool


def slurm(host: Host) -> Result[Slurm]:
    if not (sbatch := host.which("sbatch")):
        return missing("sbatch is not on PATH", "install it (Debian: apt install slurm-client)")
    text = check_output(host, [sbatch, "--version"], env={"SLURM_CONF": f"{ASSETS}/slurm.conf"})
    prefix = os.path.dirname(os.path.dirname(host.realpath(sbatch)))
    usual = [f"{folder}/slurm.conf" for folder in (*_FOLDERS, f"{prefix}/etc")]
    chosen = host.env("SLURM_CONF")
    config = next(filter(host.exists, [chosen] if chosen else usual), None)
    value = Slurm(version_in(text), sbatch, config, host.is_set("SLURM_JOB_ID"))
    name = f"Slurm {value.version}"
    scontrol = host.which("scontrol") if host.launch else None
    # Without a file or a server's name, Slurm looks its controller up in DNS.
    is_configured = config or host.is_set("SLURM_CONF_SERVER")
    if scontrol and " is UP" in host.run([scontrol, "ping"], keep=" is UP", cached=False).text:
        return ok(value, f"{name}: its controller answers")
    if not is_configured:
        fixes = ["set SLURM_CONF to its slurm.conf, or SLURM_CONF_SERVER to its controller"]
        if not scontrol:
            fixes.append("on a configless cluster nothing is wrong: see `doctor --only slurm`")
        return degraded(value, f"{name} has no slurm.conf", *fixes)
    if not scontrol:
        return ok(value, f"{name}, controller not asked")
    fix = "start slurmctld and munged; `scontrol ping` shows the state"
    return degraded(value, f"{name}: its controller does not answer", fix)
