"""Newer instruction sets of x86-64, and the test that a processor has one."""

import os
import platform
import re
from pathlib import Path

from hotforge.core import MissingError, UsageError, cache, process
from hotforge.pgo.toolchains import runtime

V3 = "x86-64-v3"

_V3_FLAGS = {"avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe"}
"""As /proc/cpuinfo names them."""
_TESTABLE = re.compile(
    r"sse3|ssse3|sse4\.[12]|sse4a|popcnt|avx2?|bmi2?|fma|aes|pclmul|gfni|vpclmulqdq"
    r"|avx512(f|vl|bw|dq|cd|vbmi2?|ifma|vpopcntdq|vnni|bitalg|bf16)"
)
"""The features that `__builtin_cpu_supports` knows in both gcc and clang."""


def has_v3() -> bool:
    flags = re.search(r"^flags\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return bool(flags and set(flags[1].split()) >= _V3_FLAGS)


def require(cpu: str) -> None:
    """Raise unless this machine can train and time a build for that instruction set."""
    if platform.machine() != "x86_64":
        raise UsageError(f"--cpu {cpu} is for x86-64 machines", "leave it out")
    if cpu == V3 and not has_v3():
        raise MissingError(f"this processor lacks {V3}", "build on a newer one, or leave out --cpu")


def test_in_c(cpu: str) -> str:
    """A C expression that is true on a processor that runs code for `cpu`."""
    call = [runtime.plain_cc(), f"-march={cpu}", "-dM", "-E", "-x", "c", os.devnull]
    macros = process.run(call).check(f"asking for the features of {cpu}", "use gcc 11 or later")
    names = (each.lower().replace("_", ".") for each in re.findall(r" __(\w+)__ 1", macros.stdout))
    features = sorted(filter(_TESTABLE.fullmatch, names))
    return " && ".join(f'__builtin_cpu_supports("{each}")' for each in features) or "1"


def compiled_check(store: cache.Cache, cpu: str) -> Path:
    return runtime.small_object(store, "cpu_check.c", CPU=f'"{cpu}"', SUPPORTED=test_in_c(cpu))
