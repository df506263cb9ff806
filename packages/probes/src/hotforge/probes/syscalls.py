"""System calls that Python lacks."""

import errno
import os
import sys

_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241, "riscv64": 241, "loongarch64": 241}
_PERF_EVENT_OPEN |= {"ppc64le": 319, "ppc64": 319, "s390x": 331}
_HARDWARE, _SOFTWARE = 0, 1
_CPU_CYCLES = _CPU_CLOCK = 0
_ATTR_SIZE = 64
_DISABLED, _EXCLUDE_KERNEL, _EXCLUDE_HV = 0, 5, 6
_CLOSE_ON_EXEC = 8


def open_perf_events() -> list[str] | None:
    """Open a software and a hardware event. Return the name of each error, or "" for none."""
    number = _PERF_EVENT_OPEN.get(os.uname().machine)
    if number is None or sys.maxsize < 1 << 32:
        return None
    import ctypes

    syscall = ctypes.CDLL(None, use_errno=True).syscall
    bits = (_DISABLED, _EXCLUDE_KERNEL, _EXCLUDE_HV)
    flags = sum(1 << (bit if sys.byteorder == "little" else 63 - bit) for bit in bits)
    errors = []
    for kind, config in ((_SOFTWARE, _CPU_CLOCK), (_HARDWARE, _CPU_CYCLES)):
        fields = ((kind, 4), (_ATTR_SIZE, 4), (config, 8), (0, 24), (flags, 8), (0, 16))
        attr = b"".join(value.to_bytes(size, sys.byteorder) for value, size in fields)
        this_process, any_cpu, no_group, options = map(ctypes.c_long, (0, -1, -1, _CLOSE_ON_EXEC))
        buffer = ctypes.create_string_buffer(attr)
        fd = syscall(ctypes.c_long(number), buffer, this_process, any_cpu, no_group, options)
        if fd >= 0:
            os.close(fd)
        errors.append("" if fd >= 0 else errno.errorcode.get(ctypes.get_errno(), "EIO"))
    return errors


def try_cache() -> tuple[str, str, bool, str | None, str]:
    """Return the cache's path, its file system, whether that is shared, its locks and an error."""
    from hotforge.core import filesystems, places

    root = places.cache_root()
    system = filesystems.holding(root)
    locks, refusal = "leases" if system.needs_leases else "posix", ""
    try:
        places.make_private(root)
        if system.is_network and not _has_locks(f"{root}/use.lock"):
            locks = ""
    except OSError as error:
        refusal = str(error.strerror)
    return root, system.kind, system.is_network, locks or None, refusal


def _has_locks(path: str) -> bool:
    from hotforge.core import MissingError, record_locks

    try:
        with record_locks.opened(path) as descriptor:
            record_locks.take(descriptor, path, shared=True)
    except MissingError:
        return False
    return True
