import os
import subprocess
import zipfile
from pathlib import Path

import pytest
from installer.sources import WheelFile

import helpers
from debugging import source_of, split_by_build_id
from helpers import python
from hotforge import probes
from hotforge.core import HotforgeError
from hotforge.pgo.artifacts.wheel import Wheel

pytestmark = [pytest.mark.slow, pytest.mark.requires("bolt")]

BOLTED = b".bolt.org.text"
COMPUTED_GOTO = """
long interpret(long count) {
    static const void *const codes[] = {&&odd, &&even, &&end};
    goto *codes[count & 1];
odd:
    sink += 3;
    goto *codes[--count > 0 ? count & 1 : 2];
even:
    sink *= 5;
    goto *codes[--count > 0 ? count & 1 : 2];
end:
    return 0;
}
long walk(int left, long count) {
    interpret(count);
"""


def test_a_wheels_extension_is_rearranged_and_its_record_is_right(build, compiler):
    result = build(compiler=compiler, bolt=True, check=python("assert tiny.right(7) == 7"))
    (content,) = Wheel.read(result.artifact).binaries().values()
    assert BOLTED in content
    assert b".bolt.instr" not in content
    with WheelFile.open(result.artifact) as wheel:
        wheel.validate_record()
    again = build(profile=result.profile, train=(), fresh=True, out="again")
    with zipfile.ZipFile(again.artifact) as archive:
        assert any(BOLTED in archive.read(name) for name in archive.namelist())


def test_a_program_is_stripped_only_afterwards(build_program):
    source = helpers.program("make")
    helpers.edit(source / "steps.c", "long walk(int left, long count) {", COMPUTED_GOTO)
    result = build_program(source, bolt=True)
    program = result.artifact / "bin/counter"
    assert BOLTED in program.read_bytes()
    can_strip = (
        Path(os.path.realpath(probes.probe("bolt").value.path)).with_name("llvm-strip").exists()
    )
    assert (b".symtab" in program.read_bytes()) == bool(result.notes) == (not can_strip)
    assert subprocess.check_output([program, "right", "12"]) == b"12\n"


def test_debug_information_follows_the_code_and_can_be_split_off(build_program):
    source = helpers.program("make")
    result = build_program(source, build="$CC -g -O2 -o counter main.c steps.c", bolt=True)
    program = result.artifact / "bin/counter"
    assert BOLTED in program.read_bytes()
    assert any("GNU strip ruins" in note for note in result.notes)
    strip = Path(os.path.realpath(probes.probe("bolt").value.path)).with_name("llvm-strip")
    helpers.require_programs(strip)
    split_by_build_id(program, strip)
    assert source_of("left_step", program, source) == source / "steps.c"


@pytest.mark.parametrize("end", ["kill -SEGV $$", "exit 0"])
def test_a_bolt_that_crashes_or_writes_nothing_is_a_failure(build_program, monkeypatch, end):
    real = Path(os.path.realpath(probes.probe("bolt").value.path))
    body = f'case "$*" in *-data=*) {end};; esac; exec {real} "$@"'
    broken = helpers.script("broken/bin/llvm-bolt", body)
    broken.with_name("merge-fdata").symlink_to(real.with_name("merge-fdata"))
    Path("broken/lib").symlink_to(real.parents[1] / "lib")
    monkeypatch.setenv("PATH", f"{broken.parent}:{os.environ['PATH']}")
    with pytest.raises(HotforgeError, match=r"BOLT (was killed|gave no usable)"):
        build_program(helpers.program("make"), bolt=True)
    assert not Path("dist").exists()
