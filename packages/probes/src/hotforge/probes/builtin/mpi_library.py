"""Finds the MPI library that programs here would use, and identifies its vendor."""

import os
import re
from collections.abc import Iterator

from hotforge.probes.host import Host, search_path
from hotforge.probes.record import Record
from hotforge.probes.text import first
from hotforge.probes.tools import ASSETS, PYTHON

QUERY_COMMAND = (PYTHON, "-IS", f"{ASSETS}/ask_mpi.py")
LAUNCHERS = ("mpiexec", "mpirun")

_FILE = r"lib(mpi|mpich|mpi_cray|mpi_ibm)\.so(\.\d+)?"
_SYSTEM = r"(/usr)?/lib(64|/\w+-linux-\w+)?/?"
_VENDORS = (  # Derivatives come first, since they name MPICH too.
    ("intel", "Intel", r"Intel\(R\) MPI Library\D*(\d+(?:\.\d+)*)"),
    ("mvapich", "MVAPICH", r"MVAPICH2?\D*(\d+(?:\.\d+)+)"),
    ("cray", "CRAY", r"CRAY MPICH version (\d+(?:\.\d+)+)"),
    ("openmpi", "", r"(?:Open ?MPI|OpenRTE|Spectrum MPI)\)? v?(\d+(?:\.\d+)+)"),
    ("mpich", "", r"(?:MPICH|HYDRA build details:)\s+Version:\s*(\d+(?:\.\d+)+)"),
)


class Implementation(Record):
    vendor: str
    version: str

    @property
    def family(self) -> str:
        return "openmpi" if self.vendor == "openmpi" else "mpich"

    def __str__(self) -> str:
        return f"{self.vendor} {self.version}"


def identify(text: str) -> Implementation | None:
    """Parse the text of `MPI_Get_library_version`, or of a launcher's --version."""
    for vendor, hint, pattern in _VENDORS:
        if hint in text and (version := first(pattern, text)):
            return Implementation(vendor, version)
    return None


def find(host: Host, launcher: Implementation | None) -> str | None:
    return next(_candidates(host, launcher), None)


def _candidates(host: Host, launcher: Implementation | None) -> Iterator[str]:
    if chosen := host.env("MPICC") and host.which(host.env("MPICC")):
        yield from _linked_by(host, chosen)
    for folder in search_path(host, "LD_LIBRARY_PATH"):
        if not re.fullmatch(_SYSTEM, folder):
            yield from _libraries(host, folder)
    for folder in search_path(host):
        if compiler := host.which("mpicc", folder):
            yield from _linked_by(host, compiler)
        for program in filter(None, (host.which(name, folder) for name in LAUNCHERS)):
            prefix = os.path.dirname(os.path.dirname(host.realpath(program)))
            for name in ("lib", "lib/release", "lib64"):
                yield from _libraries(host, f"{prefix}/{name}")
    if launcher:  # Only the run-time packages are installed.
        names = ("libmpi.so.40",) if launcher.family == "openmpi" else ("libmpich.so.12",)
        paths = (f"{folder}/{name}" for folder in _system_folders(host) for name in names)
        yield from filter(host.exists, paths)


def _system_folders(host: Host) -> list[str]:
    return [f"/usr/lib/{host._fact('machine')}-linux-gnu", "/usr/lib64", "/usr/lib"]


def _libraries(host: Host, folder: str) -> list[str]:
    """List MPI libraries, versioned names first: in a wheel, libmpi.so is a linker script."""
    names = sorted(host.names(folder, _FILE), key=lambda name: name.endswith(".so"))
    return [f"{folder}/{name}" for name in names]


def _linked_by(host: Host, compiler: str) -> Iterator[str]:
    shown = host.run([compiler, "-show"], variables=("OMPI_*", "OPAL_*", "MPICH_*", "I_MPI_*"))
    words = re.findall(
        r"""(?:^|\s)["']?-([Ll])["']?([^"'\n]*?)["']?(?=\s+["']?-|\s*$)""", shown.text
    )
    folders = [value for kind, value in words if kind == "L"] + _system_folders(host)
    for name in (f"lib{value}.so" for kind, value in words if kind == "l" and shown.ok):
        if re.fullmatch(_FILE, name):
            for path in filter(host.exists, (f"{folder}/{name}" for folder in folders)):
                if host.realpath(path).endswith(".so"):
                    beside = _libraries(host, os.path.dirname(path))
                    yield from (each for each in beside if each.startswith(path))
                yield path
