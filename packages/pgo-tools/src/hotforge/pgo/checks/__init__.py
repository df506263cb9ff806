"""The checks that judge every candidate against the plain build."""

from collections.abc import Callable

from hotforge.pgo.checks import (
    behaviour,
    command,
    exports,
    files,
    hardening,
    libraries,
    memory,
    same_inputs,
    stack,
)
from hotforge.pgo.checks.base import Finding, Subject

CHECKS: dict[str, Callable[[Subject], Finding | None]] = {
    "inputs": same_inputs.check,
    "files": files.check,
    "exports": exports.check,
    "libraries": libraries.check,
    "hardening": hardening.check,
    "stack": stack.check,
    "behaviour": behaviour.check,
    "memory": memory.check,
    "command": command.check,
}
"""The cheapest first. One that fails raises `HotforgeError`; one that does not apply gives None."""


def judge(subject: Subject) -> dict[str, Finding]:
    """Run every check, and raise at the first that fails."""
    findings = {name: check(subject) for name, check in CHECKS.items()}
    return {name: finding for name, finding in findings.items() if finding}
