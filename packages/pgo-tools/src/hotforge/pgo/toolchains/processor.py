"""What this machine's processor means for the choice of flags, and `--cpu`."""

import os
import platform
import re
from pathlib import Path

from hotforge import probes
from hotforge.core import MissingError, UsageError, cache, process
from hotforge.core.errors import suggest
from hotforge.pgo import c_compiler
from hotforge.pgo.toolchains import runtime

V3 = "x86-64-v3"

_CHOICES = ("auto", "baseline", V3, "native")
_TESTABLE = re.compile(
    r"sse3|ssse3|sse4\.[12]|sse4a|popcnt|avx2?|bmi2?|fma|aes|pclmul|gfni|vpclmulqdq"
    r"|avx512(f|vl|bw|dq|cd|vbmi2?|ifma|vpopcntdq|vnni|bitalg|bf16)"
)
"""The features that `__builtin_cpu_supports` knows in both gcc and clang."""


def has_v3() -> bool:
    found = probes.probe("cpu_arch").value
    return bool(found and found.level in ("x86_64_v3", "x86_64_v4"))


def has_jump_erratum() -> bool:
    """Whether a jump that touches a 32-byte boundary falls out of the cache of decoded code.

    Intel calls this the jump conditional code erratum. Unless such jumps are padded, a hot loop's
    speed depends on where it happens to lie, and a profile can make it slower.
    """
    found = probes.probe("cpu_arch").value
    return bool(found and found.name in ("skylake", "skylake_avx512", "cascadelake"))


def required(cpu: str) -> str:
    """The instruction set that `--cpu` asks for, or nothing for the plain build's."""
    if cpu not in _CHOICES:
        raise UsageError(f"--cpu cannot be {cpu!r}", suggest(cpu, _CHOICES))
    if cpu in ("auto", "baseline"):
        return ""
    if platform.machine() != "x86_64":
        raise UsageError(f"--cpu {cpu} is for x86-64 machines", "leave out --cpu")
    if cpu == V3 and not has_v3():
        raise MissingError(f"this processor lacks {V3}", "build on a newer one, or leave out --cpu")
    return cpu


def price(cpu: str) -> str:
    return (
        f"it refuses to start on a processor without {cpu}, passes wide vectors by another ABI, "
        "and may add up `omp simd` reductions in another order"
    )


def compiled_check(store: cache.Cache, cpu: str) -> Path:
    """The object that stops a program on a processor that cannot run code for `cpu`."""
    call = [c_compiler.of_system(), f"-march={cpu}", "-dM", "-E", "-x", "c", os.devnull]
    macros = process.run(call).check(f"asking for the features of {cpu}", "use gcc 11 or later")
    names = (each.lower().replace("_", ".") for each in re.findall(r" __(\w+)__ 1", macros.stdout))
    tests = (
        f'__builtin_cpu_supports("{each}")' for each in sorted(filter(_TESTABLE.fullmatch, names))
    )
    supported = " && ".join(tests) or "1"
    return runtime.small_object(store, "cpu_check.c", f'-DCPU="{cpu}"', f"-DSUPPORTED={supported}")
