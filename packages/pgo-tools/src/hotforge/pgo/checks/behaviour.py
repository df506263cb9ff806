"""On the training and the evaluation, the candidate prints and writes what the plain build does."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from hotforge.core import HotforgeError, cache
from hotforge.pgo.checks import variation
from hotforge.pgo.checks.base import Finding, Subject
from hotforge.pgo.wording import counted, listed
from hotforge.pgo.workloads.observation import Observation
from hotforge.pgo.workloads.outputs import MAX_KEPT_BYTES, STDOUT, STREAMS, Output

_FIX = (
    "if that line may differ, give --ignore-output a pattern that matches it; if not, the "
    "result depends on the compiler, as through undefined behaviour or the order of evaluation"
)


class DifferentOutputError(HotforgeError):
    """The difference is none that the plain build shows by itself."""


class _Differs(Exception):
    def __init__(self, difference: str, *, is_noisy: bool = False) -> None:
        super().__init__(difference)
        self.is_noisy = is_noisy


@dataclass
class _Tally:
    """What comparing one run with the plain build's has covered."""

    files: int = 0
    varying_lines: int = 0
    ignored_lines: int = 0
    unverified: list[str] = field(default_factory=list)
    has_evidence: bool = False
    """Whether anything that was compared could have shown a wrong result."""


def check(subject: Subject) -> Finding:
    try:
        run = subject.run
    except HotforgeError:
        subject.plain.run_again()  # Raises if the commands cannot be repeated on any build.
        raise
    if not run:
        return Finding("there is no --train or --eval command to run", is_verified=False)
    has_later_run = False  # A date may have changed since the plain build last ran.
    while True:
        try:
            return _finding(_compare(subject, run), run)
        except _Differs as difference:
            if has_later_run and subject.plain.has_enough_runs(is_noisy=difference.is_noisy):
                raise DifferentOutputError(str(difference), _FIX) from None
        subject.plain.run_again()
        has_later_run = True


def _finding(tally: _Tally, run: Observation) -> Finding:
    commands = counted(len(run.commands), "command")
    parts = [f"the same exit status and output of {commands}"]
    if run.saw_files:
        parts[0] += f", and {counted(tally.files, 'written file')}"
    else:
        tally.unverified.append("the files that they write, since commands cannot be traced here")
    if cut := [
        name for name in run.cut_streams if any(name in each for each in run.commands.values())
    ]:
        parts.append(f"of {listed(cut)}, only the start is compared")
    if tally.varying_lines:
        parts.append(f"what varies by itself in {counted(tally.varying_lines, 'line')} is left out")
    if tally.ignored_lines:
        parts.append(f"--ignore-output leaves out {counted(tally.ignored_lines, 'line')}")
    if not tally.has_evidence and not tally.unverified:
        tally.unverified.append("any result, since the commands print and write none")
    if not tally.unverified:
        return Finding("; ".join(parts), is_exact=len(parts) == 1, is_evidence=True)
    problem = f"not compared with the plain build: {listed(tally.unverified)}"
    return Finding(
        "; ".join([*parts, problem]),
        is_verified=False,
        warning=problem,
        is_exact=False,
        is_evidence=tally.has_evidence,
    )


def _compare(subject: Subject, run: Observation) -> _Tally:
    tally = _Tally()
    for command, outputs in run.commands.items():
        plain = [each.commands[command] for each in subject.plain.runs]
        always = {name for name in plain[0] if all(name in each for each in plain)}
        if lacking := always - outputs.keys():
            raise _Differs(f"the optimised build does not write {listed(lacking)} in: {command}")
        names_vary = any(each.keys() != plain[-1].keys() for each in plain[1:])
        for name, output in outputs.items():
            expected = [each[name] for each in plain if name in each]
            if names_vary and len(expected) < 2:
                tally.unverified.append(f"{name}, whose name varies")
            elif not expected:
                raise _Differs(f"only the optimised build writes {name} in: {command}")
            else:
                tally.files += output.is_file
                mask = _mask(subject, command) if name in (STDOUT, STREAMS["socket"]) else None
                if difference := _difference(subject, expected, output, mask, name, tally):
                    raise _Differs(
                        f"{name} differs from the plain build's in: {command}\n{difference}",
                        is_noisy=len({each.digest for each in expected}) > 1,
                    )
    return tally


def _mask(subject: Subject, command: str) -> Callable[[str], str] | None:
    """What takes the metrics' values out of a command's output, if it may have any."""
    method, is_measured = subject.plain.method, command in subject.plain.workload.evaluate
    has_values = method.reads_output if is_measured else method.has_named_metric
    return partial(method.masked, is_measured=is_measured) if has_values else None


def _difference(
    subject: Subject,
    expected: Sequence[Output],
    output: Output,
    mask: Callable[[str], str] | None,
    what: str,
    tally: _Tally,
) -> str | None:
    digests, patterns = {each.digest for each in expected}, subject.tolerances.ignored_lines
    if output.digest in digests:
        tally.has_evidence |= output.size > 0
        return None
    copies = [each.copy for each in (output, *expected) if each.copy]
    if len(copies) <= len(expected):
        size = f"over {MAX_KEPT_BYTES >> 20} MiB"
        if len(digests) == 1 and not patterns and not mask:
            return f"  it is {size}, so only its checksum was compared"
        tally.unverified.append(f"{what}, which varies and is {size}")
        return None
    texts = []
    for path in copies:
        # Each build is made, and installed, in a folder of its own.
        text = cache.RUN_SCRATCH_NAME.sub("hotforge", os.fsdecode(path.read_bytes()))
        lines = (mask(text) if mask else text).split("\n")
        kept = [line for line in lines if not any(re.search(each, line) for each in patterns)]
        tally.ignored_lines += len(lines) - len(kept) if path == output.copy else 0
        texts.append(kept)
    match = variation.compare(texts[1:], texts[0])
    tally.varying_lines += match.varying_lines
    tally.has_evidence |= match.is_meaningful and variation.has_stable_result(texts)
    if not match.difference and not match.is_meaningful:
        tally.unverified.append(f"{what}, which varies by itself")
    return match.difference
