"""The network device of the default route."""

from hotforge.probes.host import Host
from hotforge.probes.result import Result, Unknown, missing, ok

_UP, _REJECT = 0x1, 0x200


def nic(host: Host) -> Result[str]:
    ipv4 = host.read("/proc/net/route", r"^\S+[ \t]+0{8}[ \t].*")
    ipv6 = host.read("/proc/net/ipv6_route", r"^0{32} 00 .*")
    if ipv4 is None and ipv6 is None:
        raise Unknown("cannot read /proc/net/route", "mount /proc")
    if device := default_device(ipv4 or "", ipv6 or ""):
        return ok(device, f"{device} has the default route")
    return missing("there is no default route", "add one: ip route add default dev DEVICE")


def default_device(ipv4: str, ipv6: str) -> str | None:
    """Return the default route's device, preferring IPv4 and then the lowest metric."""
    routes: list[tuple[int, int, int, str]] = []
    for version, table in ((4, ipv4), (6, ipv6)):
        for row in map(str.split, table.splitlines()):
            try:
                if version == 4:
                    device, flags, metric, destination = (
                        row[0],
                        row[3],
                        int(row[6]),
                        row[1] + row[7],
                    )
                else:
                    device, flags, metric, destination = (
                        row[9],
                        row[8],
                        int(row[5], 16),
                        row[0] + row[1],
                    )
                if (
                    not int(destination, 16)
                    and int(flags, 16) & (_UP | _REJECT) == _UP
                    and device != "*"
                ):
                    routes.append((version, metric % 2**32, len(routes), device))
            except (IndexError, ValueError):
                continue
    return min(routes)[-1] if routes else None
