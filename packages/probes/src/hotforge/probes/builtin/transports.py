"""UCX and OpenSHMEM."""

import re

from hotforge.probes.builtin import mpi, mpi_library
from hotforge.probes.host import Host, check_output
from hotforge.probes.record import Record
from hotforge.probes.result import Result, degraded, denied, missing, ok
from hotforge.probes.text import version_in

_OVER_UCX = {
    "OMPI_MCA_pml": "ucx",
    # Open MPI skips UCX unless it finds an InfiniBand device.
    **{
        f"OMPI_MCA_{part}_ucx_{key}": "any"
        for part in ("pml", "opal_common")
        for key in ("tls", "devices")
    },
}


class Ucx(Record):
    version: str | None
    transports: tuple[str, ...]
    """The transports that UCX was built with."""
    mpi: bool | None
    """Whether two MPI ranks ran over it. None if that was not tried."""


class Shmem(Record):
    version: str | None
    launcher: str
    strips_double_dash: bool | None
    """Whether `oshrun -n 1 PROGRAM -- X` drops the `--`. None if that was not tried."""


def ucx(host: Host) -> Result[Ucx]:
    if not (tool := host.which("ucx_info")):
        return missing("ucx_info is not on PATH", "install UCX (Debian: apt install ucx-utils)")
    text = check_output(
        host, [tool, "-v", "-b"], keep=r"(?i)^# .*version.*|^#define uct\w*_MODULES .*"
    )
    modules = re.findall(r"\w+", " ".join(re.findall(r'"(:.*)"', text)))
    value = Ucx(version_in(text), tuple(dict.fromkeys(["self", "sm", "tcp", *modules])), None)
    if host.launch and mpi.installed(host):
        if problem := problem_over_ucx(host):
            reason = f"UCX {value.version}, but {problem}"
            return degraded(value._replace(mpi=False), reason, "use an MPI that is built with UCX")
        return ok(value._replace(mpi=True), f"UCX {value.version}: two MPI ranks run over it")
    return ok(value, f"UCX {value.version}: {', '.join(value.transports)}")


def problem_over_ucx(host: Host) -> str | None:
    """Return why two MPI ranks do not run over UCX, or None if they do."""
    found = mpi.installed(host)
    if not found or not found.value:
        return found.reason
    if found.value.family == "mpich" and not found.value.ucx:
        return f"this {found.value.vendor} is not built on UCX"
    output = mpi.launch(host, found.value, "ucx", _OVER_UCX)
    works = output.ok and mpi.world_sizes(output) == [2, 2]
    return None if works else f"an MPI launch over it fails: {output.complaint}"


def shmem(host: Host) -> Result[Shmem]:
    if not (tool := host.which("oshrun")):
        fix = "install an OpenSHMEM (Debian: apt install openmpi-bin)"
        return missing("oshrun is not on PATH", fix)
    text = host.run([tool, "--version"]).text
    value = Shmem(version_in(text), tool, None)
    if host.launch:
        env = {**mpi.ONE_MACHINE, **mpi.AS_ROOT}
        output = host.run(
            [tool, "-n", "1", "/bin/echo", "--", "X"], env=env, variables=mpi.VARIABLES
        )
        if not output.ok:
            fix = f"run `{tool} -n 1 true` to see the whole message"
            return degraded(value, f"oshrun starts nothing: {output.complaint}", fix)
        value = value._replace(strips_double_dash="X" in output.text.splitlines())
    implementation = mpi_library.identify(text)
    if (
        implementation
        and implementation.vendor == "openmpi"
        and (refusal := mpi.root_refusal_fixes(host))
    ):
        return denied(value, f"oshrun {value.version} refuses to run as root", *refusal)
    return ok(value, f"oshrun {value.version}")
