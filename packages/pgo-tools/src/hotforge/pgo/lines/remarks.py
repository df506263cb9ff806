"""Reads what gcc and clang say of loops and calls that they left alone, and words it plainly."""

import re
from collections.abc import Iterator

NOT_VECTORISED, NOT_INLINED, VECTORISED = "is not vectorised", "is not inlined", "is vectorised"
_REMARK = re.compile(
    r"(?m)^(?:.*?remark: )?([^\s:][^:\n]*):(\d+):\d+: (?:(?:missed|optimized|remark): +)?(.*)"
)
_OF_A_CALL = re.compile(
    r"(?:not inlinable|will not early inline): .* -> (?P<gcc>.+)/\d+, (?P<why>.*)"
    r"|'?(?P<clang>[^' ]+)'? (?:will )?not (?:be )?inlined into (?P<because>.*)"
)
_WHY_NOT_INLINED = {
    "body not available|definition is unavailable": "its code is in another source or library",
    "overwritten at link time|interposable": "another library could replace it",
    "noinline|never be inlined|not inlinable": "it is marked so, or cannot be",
    "recursive": "it is recursive",
    "stack": "its variables would take much stack",
    "limit reached|too costly|would grow|growth": "it is too large",
}
_WHY_NOT_VECTORISED = {
    "control flow|multiple exits|early exit|switch": "it branches or leaves early",
    "number of (loop )?iterations|latch block": "its number of rounds is not known at its start",
    "clobbers memory|call instruction|function calls": "it calls a function",
    "dependen|alias|array bounds": "a round may read what an earlier one writes",
    "floating-point operations|unsafe fp|reduction": "it carries a value from round to round",
    "gather|scatter|access pattern|data.ref|strided": "it does not go through memory in order",
    "not profitable|not beneficial|cost": "the compiler expects no gain",
    "unsupported use|not supported|no vectype": "it has an operation with no vector form",
}


def read(said: str) -> Iterator[tuple[str, int, str]]:
    """Each remark's file as the compiler spells it, its line, and a sentence."""
    for path, line, text in dict.fromkeys(_REMARK.findall(said)):
        if sentence := _in_plain_words(text):
            yield path, int(line), sentence


def _in_plain_words(text: str) -> str | None:
    if call := _OF_A_CALL.match(text):
        why = _reason(_WHY_NOT_INLINED, call["why"] or call["because"])
        is_final = not text.startswith("will not early") and "__builtin_" not in text
        return (
            f"`{call['gcc'] or call['clang']}` {NOT_INLINED}: {why}." if why and is_final else None
        )
    if re.match(r"loop vectorized|vectorized loop", text):
        return f"The loop {VECTORISED}."
    is_of_loop = re.match(
        r"(loop )?not vectorized:|statement clobbers|the cost-model indicates that v", text
    )
    why = is_of_loop and _reason(_WHY_NOT_VECTORISED, text)
    return f"The loop {NOT_VECTORISED}: {why}." if why else None


def _reason(known: dict[str, str], text: str) -> str | None:
    return next((why for pattern, why in known.items() if re.search(pattern, text)), None)
