"""MPI: a launcher and a library that belong together."""

import re
from collections.abc import Mapping

from hotforge.probes.builtin import mpi_library
from hotforge.probes.builtin.mpi_library import ASK, LAUNCHERS, Maker
from hotforge.probes.host import Host, Output
from hotforge.probes.record import Record
from hotforge.probes.result import Result, Unknown, degraded, denied, missing, ok

AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
VARIABLES = ["OMPI_*", "OPAL_*", "PRTE_*", "PMIX_*", "HYDRA_*", "MPICH_*", "MPIR_*", "I_MPI_*"]
VARIABLES += ["MV2_*", "MVP_*", "UCX_*", "FI_*", "PATH"]

ONE_MACHINE: Mapping[str, str | None] = {
    # No batch system and no host file, shared memory or loopback only, and any number of cores.
    # Open MPI 5's launcher refuses to be kept to loopback, but on one machine connects to nothing.
    **dict.fromkeys(("SLURM_*", "PBS_*", "LSB_*", "HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE")),
    **dict.fromkeys(("OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile"), "none"),
    **dict.fromkeys(("OMPI_MCA_oob_tcp_if_include", "OMPI_MCA_btl_tcp_if_include"), "lo"),
    **dict.fromkeys(("HYDRA_IFACE", "I_MPI_HYDRA_IFACE"), "lo"),
    **dict.fromkeys(("FI_TCP_IFACE", "FI_SOCKETS_IFACE"), "lo"),
    "I_MPI_FABRICS": "shm",
    "UCX_TLS": "self,sm",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


class Mpi(Record):
    vendor: str
    """The library's: openmpi, mpich, mvapich, intel or cray. Without a library, the launcher's."""
    version: str
    family: str
    library: str | None
    launcher: str | None
    launcher_vendor: str | None
    launcher_version: str | None
    compiler: str | None
    ucx: bool
    """Whether the library says that it is built on UCX."""
    world: int | None = None
    """The size of the world that two ranks saw, if they were launched."""


def launcher(host: Host) -> str | None:
    return next(
        filter(None, map(host.which, filter(None, (host.env("MPIEXEC"), *LAUNCHERS)))), None
    )


def mpi(host: Host) -> Result[Mpi]:
    result = installed(host)
    if not result or not result.value or not host.launch:
        return result
    output = launch(host, result.value, "default", {})
    sizes = worlds(output)
    value = result.value._replace(world=min(sizes, default=None))
    if sizes == [2, 2] and output.ok:
        return ok(value, f"{value.vendor} {value.version}: two ranks see a world of 2")
    if sizes and output.ok:
        reason = f"two ranks see a world of {value.world}: the launcher is another MPI's"
        return degraded(value, reason, _same_mpi(value))
    fix = f"run `{value.launcher} -n 2` on an MPI program to see the whole message"
    return degraded(value, f"two ranks did not start: {output.complaint}", fix)


def installed(host: Host) -> Result[Mpi]:
    """All that can be told without a launch."""
    program = launcher(host)
    starter = mpi_library.maker(host.run([program, "--version"]).text) if program else None
    library = mpi_library.find(host, starter)
    if not program and not library:
        fix = "install one (Debian: apt install openmpi-bin libopenmpi-dev), or load its module"
        return missing("there is no mpiexec and no MPI library", fix)
    said = host.run([*ASK, library, "version"], depends=[library]) if library else None
    own = mpi_library.maker(said.text) if said and said.ok else None
    if not (maker := own or starter):
        raise Unknown(f"cannot tell whose MPI {library or program} is", "check that it runs")
    value = Mpi(
        vendor=maker.vendor,
        version=maker.version,
        family=maker.family,
        library=library,
        launcher=program,
        launcher_vendor=starter.vendor if starter else None,
        launcher_version=starter.version if starter else None,
        compiler=host.which(host.env("MPICC") or "mpicc"),
        ucx=bool(said and "ch4:ucx" in said.text),
    )
    if not program:
        fix = "put its mpiexec on PATH, or set MPIEXEC"
        return degraded(value, f"{maker} has no launcher on PATH", fix)
    if not own:
        last = said.text.strip().rpartition("\n")[2] if said else ""
        why = f"does not load: {last}" if said else "is not found"
        fix = "install its development package, or put its mpicc on PATH"
        return degraded(value, f"{maker} has a launcher, but its library {why}", fix)
    if starter and not _belong_together(starter, own):
        reason = f"the launcher is {starter} but the library is {own}: ranks would run alone"
        return degraded(value, reason, _same_mpi(value))
    if starter and starter.vendor == "openmpi" and (refusal := refuses_root(host)):
        return denied(value, f"{own}: Open MPI refuses to run as root", *refusal)
    return ok(value, f"{own}, not launched")


def _belong_together(starter: Maker, library: Maker) -> bool:
    if starter.family == library.family == "openmpi":
        return starter.version.partition(".")[0] == library.version.partition(".")[0]
    return starter.family == library.family


def _same_mpi(value: Mpi) -> str:
    return f"put the mpiexec that belongs to {value.library} first on PATH, or set MPIEXEC"


def refuses_root(host: Host) -> tuple[str, ...]:
    """The fixes, if Open MPI's launchers would refuse this user."""
    if host._fact("euid") or all(host.env(name) == "1" for name in AS_ROOT):
        return ()
    exports = " ".join(f"{name}=1" for name in AS_ROOT)
    return "run as another user", f"or export {exports} (or pass --allow-run-as-root)"


def launch(host: Host, value: Mpi, label: str, env: Mapping[str, str]) -> Output:
    assert value.launcher
    assert value.library
    own_settings = f"{host.env('HOME')}/.openmpi/mca-params.conf"
    return host.run(
        [value.launcher, "-n", "2", *ASK, value.library, "world", label],
        env={**ONE_MACHINE, **env},
        variables=VARIABLES,
        depends=[value.library, "/etc/openmpi/openmpi-mca-params.conf", own_settings],
    )


def worlds(output: Output) -> list[int]:
    return [int(size) for size in re.findall(r"^world (\d+)$", output.text, re.MULTILINE)]
