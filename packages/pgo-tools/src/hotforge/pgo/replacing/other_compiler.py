"""Lets another compiler compile a source only if it is given all that the plain one meant."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from hotforge.pgo.recording import command_line
from hotforge.pgo.recording.record import Record, Unit
from hotforge.pgo.replacing import boundaries, layouts, preprocessing
from hotforge.pgo.replacing.hot import HotSource
from hotforge.pgo.toolchains.c_family import LENIENT, CToolchain

_MEANING = re.compile(
    r"__(SSP\w*|CET|PI[CE]|STRICT_ANSI|CHAR_UNSIGNED|FINITE_MATH_ONLY|NO_MATH_ERRNO|GLIBCXX"
    r"|SIZEOF_(INT|LONG|POINTER|LONG_DOUBLE|WCHAR_T)|(SSE|AVX|BMI)\d\w*|AVX|FMA)__"
    r"|__EXCEPTIONS|__GXX_RTTI|__ARM_FEATURE_\w+_DEFAULT|_GLIBCXX_USE_CXX11_ABI"
)
"""The macros by which a compiler tells what code means, where two must agree."""
_OF_THE_LIBRARIES = ("_FORTIFY_SOURCE", "_GLIBCXX_ASSERTIONS", "_TIME_BITS", "_FILE_OFFSET_BITS")
"""The macros that a distribution's compiler may define unasked."""
_STANDARDS = {"199901": "99", "201112": "11", "201710": "17", "199711": "98", "201103": "11"}
_STANDARDS |= {"201402": "14", "201703": "17", "202002": "20", "202311": "2x"}
_REORDERS_ARITHMETIC = ("__FAST_MATH__", "__ASSOCIATIVE_MATH__", "__RECIPROCAL_MATH__")
_IGNORED = re.compile(
    r"(?m)^(?:(.+?:\d+):\d+|.*?): warning: (.*) "
    r"\[-W(?:(?:unknown-|ignored-)?(?:attributes|pragmas)|ignored-optimization-argument)\]"
)
_ONLY_FOR_SPEED = re.compile(
    r"-f(unit-at-a-time|expensive-optimizations|strength-reduce|gcse(-after-reload)?|ivopts|web"
    r"|(peel|unswitch|unroll-all)-loops|prefetch-loop-arrays|rename-registers|reorder-blocks|tracer"
    r"|schedule-insns2?|(inline-limit|align-jumps|align-labels)(=[\d:]+)?)"
)
"""gcc's flags that clang lacks and does not need. Their opposites may work around a fault."""
_WARNINGS = ("-Wunknown-pragmas", "-Wattributes")


class UnfitError(Exception):
    """The compiler cannot be used for a source. The message is the reason, as a clause."""


def is_other(source: HotSource, toolchain: CToolchain) -> bool:
    plain, own = source.preprocessed.compiler, toolchain.compiler
    return (plain.family, plain.version) != (own.family, own.version)


def obstacle(source: HotSource, toolchain: CToolchain) -> str | None:
    """What rules the compiler out for a source at first sight."""
    if not is_other(source, toolchain):
        return None
    if source.placement.reason == boundaries.OWN_LTO:
        return "the project's own LTO needs the plain build's compiler"
    if source.language == "fortran":
        return "it is Fortran, which keeps the plain build's compiler"
    if source.language == "c++" and source.meets_other_cxx:
        return "C++ that meets other C++ across a library keeps the plain build's compiler"
    if source.language == "c++" and not toolchain.compiler.cxx:
        return f"{toolchain.compiler} has no C++ compiler of its version"
    return None


def command(record: Record, source: HotSource, toolchain: CToolchain) -> list[str]:
    """The compiler with the source's flags and the plain one's defaults. May raise `UnfitError`."""
    unit = record.by_name[source.name]
    if reason := obstacle(source, toolchain):
        raise UnfitError(reason)
    own = command_line.joined(preprocessing.without_precompiled(unit))
    if not is_other(source, toolchain):
        return [unit.call.program, *own]
    is_cxx, is_clang = source.language == "c++", toolchain.family == "clang"
    plain, text = (
        _macros(record, unit, [unit.call.program, *own]),
        source.preprocessed.text.read_bytes(),
    )
    if unit.level in ("-O0", "-Og") or "_OPENMP" in plain:
        raise UnfitError("its own flags tie it to the plain build's compiler")
    native = {"-march=native", "-mcpu=native"}.intersection(own)
    if native and toolchain.family != source.preprocessed.compiler.family:
        raise UnfitError(f"with {min(native)}, gcc and clang choose different instructions")
    fuses = "__FP_FAST_FMA" in plain and "-ffp-contract=off" not in own
    has_floats = re.search(rb"\b(float|double)\b", layouts.own_lines(text))
    if has_floats and (fuses or any(name in plain for name in _REORDERS_ARITHMETIC)):
        raise UnfitError("with its flags, each compiler rounds in its own way")
    # clang would take gcc's precompiled header for its own.
    words = [
        w
        for a in unit.flags
        if not (is_clang and _ONLY_FOR_SPEED.fullmatch(a[0]))
        for w in (("-Xclang", a[0], "-Xclang", a[1]) if is_clang and a[0] == "-include" else a)
    ]
    defaults = [*_defaults(record, unit, own, plain), *(() if is_cxx else LENIENT)]
    if source.preprocessed.compiler.family == "gcc":
        defaults += toolchain.for_traps * (source.traps_show and bool(has_floats))
        defaults += toolchain.for_weak_pragmas * (b"pragma weak" in text)
    argv = [str(toolchain.compiler.cxx if is_cxx else toolchain.compiler.cc), *defaults, *words]
    other = _macros(record, unit, argv)
    of_c = () if is_cxx else ("__GNUC_GNU_INLINE__",)
    for name in (*filter(_MEANING.fullmatch, sorted({*plain, *other})), *of_c):
        # gcc and clang number the levels of stack protection differently.
        if plain.get(name) != other.get(name) and not (
            "SSP" in name and name in plain and name in other
        ):
            raise UnfitError(f"{toolchain.compiler} gives {name} another value")
    if differing := layouts.types(text) ^ layouts.types(_preprocessed(record, source, argv)):
        start = os.fsdecode(min(differing).partition(b" {")[0][:60])
        raise UnfitError(f"it defines `{start}` in another way for {toolchain.compiler}")
    return [*argv, *_WARNINGS]


def require_nothing_ignored(record: Record, source: HotSource, said: str) -> None:
    """Raise if the compiler warned that it ignores something which the plain one knows."""
    if not (ignored := _IGNORED.findall(said)):
        return
    unit = record.by_name[source.name]
    words = [*command_line.joined(unit.flags), *_WARNINGS, "-fsyntax-only", *unit.operand()]
    plain = record.replay(unit.call, [unit.call.program, *words], source.preprocessed.changed_later)
    known = {place for place, _ in _IGNORED.findall(plain.stderr) if place}
    for place, message in ignored:
        if place not in known:
            raise UnfitError(f"{place or 'a flag'}: {message}")


def _asked(record: Record, unit: Unit, argv: Sequence[str], *options: str) -> tuple[str, str]:
    """What a compiler prints for a nearly empty source. Most units have the same flags."""

    def ask() -> tuple[str, str]:
        with record.store.scratch() as scratch:
            is_cxx = unit.source.language == "c++"
            (path := scratch / "empty").write_text("#include <cstddef>\n" * is_cxx)
            finished = record.replay(unit.call, [*argv, *options, "-x", unit.source.language, path])
        if not finished.ok:
            raise UnfitError(preprocessing.first_error(finished))
        return finished.stdout, finished.stderr

    return record.steps.value(
        "answer", (argv, options, unit.source.language, unit.call.process.cwd), ask
    )


def _macros(record: Record, unit: Unit, argv: Sequence[str]) -> dict[str, str]:
    return preprocessing.macros_in(_asked(record, unit, argv, "-dM", "-E")[0])


def _defaults(
    record: Record, unit: Unit, own: Sequence[str], defined: Mapping[str, str]
) -> Iterator[str]:
    """The options and macros that the plain compiler adds to a source's flags by itself."""
    steps = _asked(record, unit, [unit.call.program, *own], "-###", "-S", "-o", os.devnull)[1]
    for line in (each for each in steps.splitlines() if re.match(r' "?\S*/cc1', each)):
        words = shlex.split(line)
        yield from (w for w in words if w.startswith(("-f", "-m")) and w not in own)
        yield from (f"--sysroot={path}" for flag, path in pairwise(words) if flag == "-isysroot")
    stated = " ".join(own)
    for name in _OF_THE_LIBRARIES:
        if name in defined and name not in stated:
            yield f"-D{name}={defined[name]}"
    if not any(word.lower() in ("-fpic", "-fpie", "-fno-pic", "-fno-pie") for word in own):
        yield {"2": "-fPIE", "1": "-fpie"}.get(defined.get("__PIE__", ""), "-fno-pie")
    version = (defined.get("__cplusplus") or defined.get("__STDC_VERSION__", "")).rstrip("L")
    if version in _STANDARDS:
        yield f"-std=gnu{'++' * ('__cplusplus' in defined)}{_STANDARDS[version]}"


def _preprocessed(record: Record, source: HotSource, argv: Sequence[str]) -> bytes:
    unit = record.by_name[source.name]
    words = [*argv, "-w", "-E", *unit.operand()]
    if not (finished := record.replay(unit.call, words, source.preprocessed.changed_later)).ok:
        raise UnfitError(preprocessing.first_error(finished))
    return finished.stdout.encode(errors="replace")
