"""The readers of other tools' output, and of source."""

import random

import pytest

from hotforge.pgo.lines import remarks
from hotforge.pgo.lines.source_files import loops_around
from hotforge.pgo.lines.stacks import read_callgrind
from hotforge.pgo.lines.symbolizing import read_addr2line, shortened


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("std::vector<int, std::allocator<int> >::at(unsigned long) const", "std::vector<>::at"),
        ("void (anonymous namespace)::sort<int*>(int*, bool (*)(int, int))", "sort<>"),
        ("Key::operator<(Key const&) const", "Key::operator<"),
        ("Less::operator()(int) const [clone .isra.0]", "Less::operator()"),
        ("operator new(unsigned long)", "operator new"),
        ("parse.part.0", "parse"),
        ("<tool::Lexer<T> as core::iter::Iterator>::next::h0123456789abcdef", "tool::Lexer::next"),
        ("libc.so.6", "libc.so.6"),
    ],
)
def test_names_lose_their_types(name, short):
    assert shortened(name) == short


@pytest.mark.parametrize(
    ("said", "sentence"),
    [
        (
            "a.c:3:9: missed:   not inlinable: main/1 -> step/2, function body not available",
            "`step` is not inlined: its code is in another source or library.",
        ),
        (
            "remark: a.c:3:9: 'step' not inlined into 'main' because too costly to inline (cost=9)",
            "`step` is not inlined: it is too large.",
        ),
        (
            "a.c:3:9: missed: not vectorized: control flow in loop.",
            "The loop is not vectorised: it branches or leaves early.",
        ),
        (
            "a.c:3:9: optimized: loop vectorized using 16 byte vectors",
            "The loop is vectorised.",
        ),
    ],
)
def test_remarks_are_put_in_plain_words(said, sentence):
    assert [*remarks.read(f"a.c:1:1: warning: unused\n{said}\n")] == [("a.c", 3, sentence)]


def test_a_builtin_is_no_call():
    said = "a.c:3:9: missed: not inlinable: f/1 -> __builtin_expect/2, function body not available"
    assert not [*remarks.read(said)]


def test_random_nests_of_loops_are_found():
    dice = random.Random(37)
    for _ in range(300):
        rows, starts, expected = ["void f(void) {"], [], {}
        for _ in range(dice.randrange(1, 30)):
            indent, choice = "\t" * (len(starts) + 1), dice.random()
            if choice < 0.3:
                rows.append(indent + dice.choice(["for (;;) {", "while (x) {"]))
                starts.append(len(rows))
            elif choice < 0.6 and starts:
                starts.pop()
                rows.append(indent[1:] + "}")
            rows += dice.choice([[], [""], ["#if 1"], ["label:"]])
            rows.append("\t" * (len(starts) + 1) + "format(done);")
            expected[len(rows)] = starts[::-1]
        for line, around in expected.items():
            assert [each[0] for each in loops_around(rows, line, 200)] == around


def test_random_listings_of_addr2line_and_callgrind_are_read():
    dice = random.Random(37)
    for _ in range(200):
        chains = {
            dice.getrandbits(40): [
                (f"f{n}", dice.choice(["/a b/é.c", "c:d.h"]), dice.randrange(1, 999))
                for n in range(dice.randrange(3))
            ]
            for _ in range(5)
        }
        note = dice.choice(["", " (discriminator 2)"])
        listing = "".join(
            f"0x{address:016x}\n"
            + ("".join(f"{f}\n{p}:{n}{note}\n" for f, p, n in chain) or "??\n??:0\n")
            for address, chain in chains.items()
        )
        assert read_addr2line(listing) == chains
        rows = [f"0x{a:x} {len(c)} 7\ncalls=1 0x10\n0x{a:x} 99 99\n" for a, c in chains.items()]
        assert [*read_callgrind("events: Ir Bcm Bim\nob=/a b\n" + "".join(rows))] == [
            ("/a b", address, {"Ir": len(chain), "Bcm": 7}) for address, chain in chains.items()
        ]
