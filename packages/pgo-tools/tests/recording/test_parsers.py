"""Seeded property tests of what reads a build's commands and files."""

import os
import random
import shlex
from pathlib import Path

import pytest

from helpers import output
from hotforge.pgo.artifacts import ar, objects
from hotforge.pgo.recording import command_line, journal

SEEDS = range(20)
NAMES = ("a", "two words", "naïve", "日本", "it's", "x" * 40)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_command_line_keeps_its_words_and_takes_no_value_for_a_source(seed):
    rng = random.Random(seed)
    sources = [f"{name}{rng.choice(['.c', '.cc', '.F90'])}" for name in rng.sample(NAMES, 3)]
    flags = [("-O2",), ("-include", "looks-like-a-source.c"), ("-D", "X=a b"), ("-fPIC",)]
    others = [("-o", "out.c"), ("-MF", "x.c"), ("-lm",), ("-Wall",), ("-Wl,-z,now",), ("x.o",)]
    arguments = [*((each,) for each in sources), *flags, *others]
    rng.shuffle(arguments)
    words = command_line.joined(arguments)
    cut = rng.randrange(len(words))
    files = {"outer": b"@inner", "inner": shlex.join(words[cut:]).encode()}
    parsed = command_line.parse(command_line.expanded([*words[:cut], "@outer"], files.get))
    assert parsed.arguments == arguments
    assert [each.path for each in parsed.sources] == [w for w in words if w in sources]
    assert parsed.flags == [each for each in arguments if each in flags]
    assert parsed.output == "out.c"


@pytest.mark.parametrize("seed", SEEDS)
def test_a_journal_gives_back_each_process_whatever_its_arguments(seed):
    rng, data, expected = random.Random(seed), b"", []
    for _ in range(10):
        argv = [rng.choice(NAMES), *rng.choices([*NAMES, "", "end 0 1", "a\nb"], k=3)]
        words, env = "".join(f"{each}\0" for each in argv).encode(), b"A=b=c\0"
        parent, start = rng.choice([-1, *(each[0] for each in expected)]), len(data)
        data += f"start {parent} 5 {len(words)} {len(env)}\0/\0/bin/x\0\0".encode() + words + env
        data += f"end {start} {(has_succeeded := rng.randrange(2))}\0".encode()
        expected.append((start, parent, argv, bool(has_succeeded), {"A": "b=c"}))
    Path("entries").write_bytes(data)
    assert [
        (p.start, p.parent.start if p.parent else -1, p.argv, p.has_succeeded, p.env)
        for p in journal.read(Path()).processes
    ] == expected


@pytest.mark.requires("gcc")
@pytest.mark.parametrize("seed", SEEDS[:5])
def test_libraries_are_read_and_written_as_ar_does(seed):
    rng = random.Random(seed)
    members = [(os.fsencode(n), rng.randbytes(rng.randrange(1, 70))) for n in rng.sample(NAMES, 4)]
    for name, data in members:
        Path(os.fsdecode(name)).write_bytes(data)
    output("ar", "rc", "theirs.a", *(os.fsdecode(name) for name, _ in members))
    assert list(ar.members(Path("theirs.a").read_bytes())) == members
    Path("ours.a").write_bytes(ar.without_index(members))
    assert output("ar", "t", "ours.a") == output("ar", "t", "theirs.a")
    assert list(ar.members(Path("ours.a").read_bytes())) == members
    with pytest.raises(ValueError, match=r"cut short|damaged"):
        list(ar.members(Path("ours.a").read_bytes()[:-2]))


@pytest.mark.requires("gcc")
@pytest.mark.parametrize("seed", SEEDS[:5])
def test_an_objects_symbols_are_those_of_its_source(seed):
    rng = random.Random(seed)
    kinds = {"": objects.GLOBAL, "static": objects.LOCAL, "__attribute__((weak))": objects.WEAK}
    wanted = {f"v{n}": (rng.choice([*kinds]), rng.randrange(1, 999)) for n in range(30)}
    lines = (f"{kind} char {name}[{size}] = {{1}};" for name, (kind, size) in wanted.items())
    Path("a.c").write_text("\n".join(lines))
    output("gcc", "-c", rng.choice(["-fdata-sections", "-g"]), "a.c")
    content = Path("a.o").read_bytes()
    listed = objects.symbols(content, objects.sections(content))
    found = {each.name: (each.binding, each.size) for each in listed if each.kind == objects.DATA}
    assert found == {name: (kinds[kind], size) for name, (kind, size) in wanted.items()}
    with pytest.raises(ValueError, match="damaged"):
        objects.sections(content[: rng.randrange(6, len(content) // 2)])
