"""A drop-in for the `SystemCapabilities` of rocprofiler-systems' test suite."""

import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from hotforge.core import CommandError, UsageError, process
from hotforge.probes import Host, probe, uses_mpi
from hotforge.probes.builtin import counters, mpi, privileges, pythons, rocm, transports
from hotforge.probes.result import Unknown
from hotforge.probes.text import numbers

__all__ = ["SystemCapabilities", "get_amdgpu_version", "get_amdsmi_version"]

T = TypeVar("T")


@dataclass
class SystemCapabilities:
    rocprofsys_build_dir: Path
    rocprofsys_tests_dir: Path
    rocprofsys_examples_dir: Path
    rocprofsys_avail: Path
    is_installed: bool
    rocm_path: Path | None
    rocprofsys_site_packages: Path | None
    _python_versions_hint: list[str] | None = field(default=None, repr=False)
    _python_root_dirs_hint: list[Path] | None = field(default=None, repr=False)

    @classmethod
    def from_config(cls, config: Any) -> Self:
        names = [each.name for each in fields(cls)]
        return cls(**{n: getattr(config, n) for n in names if n[0] != "_" or hasattr(config, n)})

    @property
    def mpi_implementation(self) -> str:
        return str(getattr(probe("mpi", launch=False).value, "family", "unknown"))

    @property
    def mpiexec_exec(self) -> Path | None:
        return _path(mpi.launcher(Host()))

    @property
    def oshrun_exec(self) -> Path | None:
        return _path(Host().which("oshrun"))

    @property
    def julia_exec(self) -> Path | None:
        return _path(Host().which("julia"))

    @property
    def ucx_availability(self) -> bool:
        return _or_default(False, lambda: transports.problem_over_ucx(Host()) is None)

    @property
    def oshrun_version(self) -> tuple[int, ...] | None:
        return numbers(getattr(probe("shmem", launch=False).value, "version", None))[:2] or None

    @property
    def oshrun_strips_double_dash(self) -> bool:
        return bool(getattr(probe("shmem").value, "strips_double_dash", False))

    def target_support_mpi(self, target_path: Path) -> bool:
        try:
            return uses_mpi(target_path)
        except UsageError:
            return False

    @property
    def default_nic(self) -> str | None:
        return probe("nic").value

    @property
    def ai_nic_devices(self) -> list[str]:
        return list(rocm.ai_nics(_smi(self.rocm_path, "static")))

    @property
    def papi_nic_events(self) -> str | None:
        return _output(Path(self.rocprofsys_tests_dir, "generate_papi_nic_events.sh"))

    @cached_property
    def papi_availability(self) -> bool:
        text = _output(self.rocprofsys_avail, "--components") or ""
        return all(re.search(rf"\bpapi_{n}\b.*\b(?i:true)\b", text) for n in ("array", "vector"))

    @property
    def num_procs(self) -> int:
        return int(probe("cpus").value or 1)

    @property
    def ptrace_scope(self) -> int:
        """3 without Yama, as the original says, though tracing is then allowed."""
        scope = privileges.yama_scope(Host())
        return 3 if scope is None else scope

    @property
    def perf_event_paranoid(self) -> int:
        level = counters.paranoid(Host())
        return 4 if level is None else level

    @property
    def cap_sys_admin(self) -> bool:
        return bool(getattr(privileges.read_capabilities(Host()), "sys_admin", False))

    @property
    def cap_perfmon(self) -> bool:
        return bool(getattr(privileges.read_capabilities(Host()), "perfmon", False))

    @property
    def perf_events_usable(self) -> bool:
        allowed = self.perf_event_paranoid <= 2 or self.cap_sys_admin
        return allowed and bool(getattr(probe("perf").value, "software", False))

    @property
    def is_inside_docker(self) -> bool:
        name = probe("container").value
        return name == "docker" or (name == "kubernetes" and Host().exists("/.dockerenv"))

    @property
    def supported_python_versions(self) -> list[str] | None:
        return list(self._pythons) or None

    @property
    def supported_python_executables(self) -> list[Path] | None:
        return list(self._pythons.values()) or None

    def get_python_executable(self, version: str) -> Path:
        if version not in self._pythons:
            available = ", ".join(self._pythons) or "none"
            raise FileNotFoundError(f"Python {version} was not found. Available: {available}")
        return self._pythons[version]

    @property
    def rocprofiler_sdk_version(self) -> tuple[int, ...] | None:
        homes = [self.rocm_path] if self.rocm_path else [os.environ.get("ROCM_PATH"), "/opt/rocm"]
        versions = (rocm.sdk_version(Host(), os.fspath(home)) for home in homes if home)
        return numbers(next(filter(None, versions), None)) or None

    @property
    def amdsmi_version(self) -> tuple[int, ...] | None:
        return get_amdsmi_version(self.rocm_path)

    @property
    def amdgpu_version(self) -> tuple[int, ...] | None:
        return get_amdgpu_version(self.rocm_path)

    @cached_property
    def _pythons(self) -> dict[str, Path]:
        if not self.rocprofsys_site_packages:
            return {}
        libraries = Path(self.rocprofsys_site_packages, "rocprofsys").glob("libpyrocprofsys.*.so")
        built = {pythons.from_abi(tag) for each in libraries for tag in each.name.split("-")[1:2]}
        running = "{}.{}".format(*sys.version_info) + "t" * ("t" in sys.abiflags)
        if not self._python_versions_hint:
            is_built = (running.rstrip("t"), running.endswith("t")) in built
            return {running: Path(sys.executable)} if is_built else {}
        found = {hint: self._find_python(hint, built) for hint in self._python_versions_hint}
        return {version: path for version, path in found.items() if path}

    def _find_python(self, hint: str, built: set[tuple[str, bool] | None]) -> Path | None:
        host, wanted = Host(), numbers(hint)
        roots = [os.fspath(root) for root in self._python_root_dirs_hint or ()]
        folders = [*(f"{root}{part}" for root in roots for part in ("/bin", "")), None]
        names = (f"python{hint}", f"python{hint}t", "python3", "python")
        paths = filter(None, (host.which(name, folder) for folder in folders for name in names))

        def fits(python: pythons.Python | None) -> bool:
            if not python or (hint.endswith("t") and not python.free_threaded):
                return False
            same = numbers(python.version)[: len(wanted)] == wanted
            return same and pythons.from_abi(python.abi) in built

        for path in paths:
            python = _or_default(None, pythons.describe, host, path)
            if python and fits(python):
                # A venv's python must keep its own path. A shim may start another one tomorrow.
                return Path(python.path if Path(path).parent.name == "shims" else path)
        others = probe("pythons").value or ()
        return next((Path(python.path) for python in others if fits(python)), None)


def get_amdsmi_version(rocm_path: Path | None = None) -> tuple[int, ...] | None:
    return numbers(rocm.amdsmi_version(_smi(rocm_path, "version")))[:2] or None


def get_amdgpu_version(rocm_path: Path | None = None) -> tuple[int, ...] | None:
    parts = numbers(rocm.amdgpu_version(_smi(rocm_path, "version")))
    return (*parts, 0)[:3] if parts else None


def _or_default(fallback: T, ask: Callable[..., T], *args: object) -> T:
    try:
        return ask(*args)
    except Unknown:
        return fallback


def _smi(rocm_path: Path | None, command: str) -> str:
    return _or_default("", rocm.smi, Host(), os.fspath(rocm_path) if rocm_path else None, command)


def _path(name: str | None) -> Path | None:
    return Path(name) if name else None


def _output(program: Path, *args: str) -> str | None:
    """Return a program's stdout. It is not cached, since it reports the machine's state."""
    try:
        finished = process.run([os.path.abspath(program), *args], timeout=20)
    except CommandError:
        return None
    return finished.stdout.strip() if finished.ok else None
