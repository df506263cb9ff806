"""The container that this process runs in."""

from hotforge.probes.host import Host
from hotforge.probes.result import Result, ok

_MOUNTS = "/proc/self/mountinfo"


def container(host: Host) -> Result[str]:
    name = _name(host)
    return ok(name, f"inside {name}" if name else "not in a container")


def _name(host: Host) -> str | None:
    # The order matters: an image made from a Docker one, or a pod, may hold /.dockerenv.
    by_variable = host.is_set("APPTAINER_CONTAINER") or host.is_set("SINGULARITY_CONTAINER")
    if by_variable or host.exists("/.singularity.d"):
        return "apptainer"
    words = "kubepods|libpod|docker[-/][0-9a-f]{12}|lxc[./]"
    groups = "".join(host.read(f"/proc/{pid}/cgroup", words) or "" for pid in ("1", "self"))
    if (
        host.is_set("KUBERNETES_SERVICE_HOST")
        or "kubepods" in groups
        or any(host.exists(f"{run}/secrets/kubernetes.io") for run in ("/run", "/var/run"))
    ):
        return "kubernetes"
    if host.exists("/run/.containerenv") or "libpod" in groups:
        return "podman"
    # On cgroup v2 the group is just /, but Docker mounts its own /etc/hostname.
    own_file = r"/docker/containers/[0-9a-f]+/hostname /etc/hostname"
    if host.exists("/.dockerenv") or "docker" in groups or host.read(_MOUNTS, own_file):
        return "docker"
    declared = host.env("container") or host.read("/run/systemd/container") or ""
    return declared.strip() or ("lxc" if "lxc" in groups else None)
