"""Gives a build's hot sources line tables."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from hotforge.pgo import parallel
from hotforge.pgo.artifacts.base import Artifact
from hotforge.pgo.artifacts.symbols import Functions
from hotforge.pgo.lines import remarks
from hotforge.pgo.lines.stacks import TIME, Samples
from hotforge.pgo.recording import command_line
from hotforge.pgo.recording.record import Record, Unit
from hotforge.pgo.recording.remaking import Remaker, Replaced
from hotforge.pgo.replacing import preprocessing
from hotforge.pgo.replacing.assembly import Assembly
from hotforge.pgo.replacing.hot import Hot
from hotforge.pgo.toolchains.base import LINE_TABLES
from hotforge.pgo.toolchains.clang import Clang
from hotforge.pgo.toolchains.gcc import Gcc

_OF_THE_STANDARD_LIBRARY = re.compile(r"_Z(NK?)?(St|S[abs]|9__gnu_cxx)")


@dataclass(frozen=True)
class Tables:
    binaries: Mapping[str, bytes]
    remarks: list[tuple[str, int, str]] = field(default_factory=list)
    """Each with its file as the compiler saw it, and its line."""


def seconds_by_function(samples: Samples, artifact: Artifact) -> dict[tuple[str, str], float]:
    """With the time of what they call outside the project, as `Candidates.by_time` takes it."""
    functions = {name: Functions(artifact.unstripped(name)) for name in samples.binaries}
    found = Counter[tuple[str, str]]()
    for stack, weight in samples.stacks.items():
        for binary, offset in stack.frames if stack.kind in TIME else ():
            if binary in functions and (name := functions[binary].at(offset)):
                found[binary, name] += weight
                if not _OF_THE_STANDARD_LIBRARY.match(name):
                    break
    return {key: weight / 1e6 for key, weight in found.items()}


def of_plain_build(record: Record, artifact: Artifact, hot: Hot, samples: Samples) -> Tables:
    """Compiles the hot sources again. Other code has lines only if the project's flags give any."""

    def compiled(unit: Unit) -> tuple[bytes, str]:
        read = hot.sources[unit.name].preprocessed
        asking = (Clang if read.compiler.family == "clang" else Gcc).remark_flags
        own = command_line.joined(preprocessing.without_precompiled(unit))
        return record.compiled_with(unit, [*own, *LINE_TABLES, *asking], read.changed_later)

    units = [record.by_name[name] for name, e in hot.sources.items() if not e.preprocessed.problem]
    made = dict(zip(units, parallel.each(compiled, units), strict=True))
    remaker = Remaker(record, Replaced(record, {unit: each[0] for unit, each in made.items()}))
    return Tables(
        _linked(remaker, artifact, samples),
        [
            each
            for unit, (_, said) in made.items()
            for each in _remarks(unit.call.process.cwd, said)
        ],
    )


def of_candidate(assembly: Assembly, artifact: Artifact, samples: Samples) -> Tables:
    """Its new objects were compiled with line tables, and stripped of them for its own links."""
    if not (objects := assembly.objects):
        return Tables({name: artifact.unstripped(name) for name in samples.binaries})
    remaker = Remaker(assembly.record, objects.with_lines())
    return Tables(
        _linked(remaker, assembly.recorded.installed, samples),
        [each for cwd, said in objects.messages() for each in _remarks(cwd, said)],
    )


def _linked(remaker: Remaker, plain: Artifact, samples: Samples) -> dict[str, bytes]:
    def linked(name: str) -> bytes:
        link = remaker.record.link_of(plain.content(name))
        return (link and remaker.linked(link, with_symbols=True)) or plain.unstripped(name)

    names = sorted(samples.binaries.intersection(plain.runnable))
    return dict(zip(names, parallel.each(linked, names), strict=True))


def _remarks(cwd: str, said: str) -> list[tuple[str, int, str]]:
    return [(os.path.join(cwd, path), line, text) for path, line, text in remarks.read(said)]
