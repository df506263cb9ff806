"""MPI: a launcher and a library that belong together."""

import re
from collections.abc import Mapping

from hotforge.probes.builtin import mpi_library
from hotforge.probes.builtin.mpi_library import LAUNCHERS, QUERY_COMMAND, Implementation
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
    """openmpi, mpich, mvapich, intel or cray: the library's vendor, or else the launcher's."""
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
    sizes = world_sizes(output)
    value = result.value._replace(world=min(sizes, default=None))
    if sizes == [2, 2] and output.ok:
        return ok(value, f"{value.vendor} {value.version}: two ranks see a world of 2")
    if sizes and output.ok:
        reason = f"two ranks see a world of {value.world}: the launcher is another MPI's"
        return degraded(value, reason, _launcher_fix(value))
    fix = f"run `{value.launcher} -n 2` on an MPI program to see the whole message"
    return degraded(value, f"two ranks did not start: {output.complaint}", fix)


def installed(host: Host) -> Result[Mpi]:
    """Describe the installed MPI without launching it."""
    program = launcher(host)
    of_launcher = mpi_library.identify(host.run([program, "--version"]).text) if program else None
    library = mpi_library.find(host, of_launcher)
    if not program and not library:
        fix = "install one (Debian: apt install openmpi-bin libopenmpi-dev), or load its module"
        return missing("there is no mpiexec and no MPI library", fix)
    reply = host.run([*QUERY_COMMAND, library, "version"], depends=[library]) if library else None
    of_library = mpi_library.identify(reply.text) if reply and reply.ok else None
    if not (implementation := of_library or of_launcher):
        raise Unknown(f"cannot tell whose MPI {library or program} is", "check that it runs")
    value = Mpi(
        vendor=implementation.vendor,
        version=implementation.version,
        family=implementation.family,
        library=library,
        launcher=program,
        launcher_vendor=of_launcher.vendor if of_launcher else None,
        launcher_version=of_launcher.version if of_launcher else None,
        compiler=host.which(host.env("MPICC") or "mpicc"),
        ucx=bool(reply and "ch4:ucx" in reply.text),
    )
    if not program:
        fix = "put its mpiexec on PATH, or set MPIEXEC"
        return degraded(value, f"{implementation} has no launcher on PATH", fix)
    if not of_library:
        last = reply.text.strip().rpartition("\n")[2] if reply else ""
        why = f"does not load: {last}" if reply else "is not found"
        fix = "install its development package, or put its mpicc on PATH"
        return degraded(value, f"{implementation} has a launcher, but its library {why}", fix)
    if of_launcher and not _are_compatible(of_launcher, of_library):
        reason = (
            f"the launcher is {of_launcher} but the library is {of_library}: ranks would run alone"
        )
        return degraded(value, reason, _launcher_fix(value))
    if of_launcher and of_launcher.vendor == "openmpi" and (refusal := root_refusal_fixes(host)):
        return denied(value, f"{of_library}: Open MPI refuses to run as root", *refusal)
    return ok(value, f"{of_library}, not launched")


def _are_compatible(of_launcher: Implementation, library: Implementation) -> bool:
    if of_launcher.family == library.family == "openmpi":
        return of_launcher.version.partition(".")[0] == library.version.partition(".")[0]
    return of_launcher.family == library.family


def _launcher_fix(value: Mpi) -> str:
    return f"put the mpiexec that belongs to {value.library} first on PATH, or set MPIEXEC"


def root_refusal_fixes(host: Host) -> tuple[str, ...]:
    """Return the fixes if Open MPI's launchers would refuse this user, and otherwise none."""
    if host._fact("euid") or all(host.env(name) == "1" for name in AS_ROOT):
        return ()
    exports = " ".join(f"{name}=1" for name in AS_ROOT)
    return "run as another user", f"or export {exports} (or pass --allow-run-as-root)"


def launch(host: Host, value: Mpi, label: str, env: Mapping[str, str]) -> Output:
    assert value.launcher
    assert value.library
    user_settings = f"{host.env('HOME')}/.openmpi/mca-params.conf"
    return host.run(
        [value.launcher, "-n", "2", *QUERY_COMMAND, value.library, "world", label],
        env={**ONE_MACHINE, **env},
        variables=VARIABLES,
        depends=[value.library, "/etc/openmpi/openmpi-mca-params.conf", user_settings],
    )


def world_sizes(output: Output) -> list[int]:
    return [int(size) for size in re.findall(r"^world (\d+)$", output.text, re.MULTILINE)]
