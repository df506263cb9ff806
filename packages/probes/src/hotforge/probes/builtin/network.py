"""The network device of the default route."""

from hotforge.probes.host import Host
from hotforge.probes.result import Result, Unknown, missing, ok

_UP, _REJECT = 0x1, 0x200


def nic(host: Host) -> Result[str]:
    four = host.read("/proc/net/route", r"^\S+[ \t]+0{8}[ \t].*")
    six = host.read("/proc/net/ipv6_route", r"^0{32} 00 .*")
    if four is None and six is None:
        raise Unknown("cannot read /proc/net/route", "mount /proc")
    if device := default_device(four or "", six or ""):
        return ok(device, f"{device} has the default route")
    return missing("there is no default route", "add one: ip route add default dev DEVICE")


def default_device(four: str, six: str) -> str | None:
    """IPv4 before IPv6, then the lowest metric. A route needs no gateway."""
    routes: list[tuple[int, int, int, str]] = []
    for version, table in ((4, four), (6, six)):
        for row in map(str.split, table.splitlines()):
            try:
                if version == 4:
                    device, flags, metric, reach = row[0], row[3], int(row[6]), row[1] + row[7]
                else:
                    device, flags, metric, reach = row[9], row[8], int(row[5], 16), row[0] + row[1]
                if not int(reach, 16) and int(flags, 16) & (_UP | _REJECT) == _UP and device != "*":
                    routes.append((version, metric % 2**32, len(routes), device))
            except (IndexError, ValueError):
                continue
    return min(routes)[-1] if routes else None
