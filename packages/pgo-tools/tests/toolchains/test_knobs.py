"""A knob that changes no binary would make the search time the same program again."""

import hashlib
from pathlib import Path

import pytest

import helpers
from hotforge.pgo import toolchains
from hotforge.pgo.artifacts import elf
from hotforge.pgo.toolchains.base import Injection
from hotforge.pgo.toolchains.recipe import compose

pytestmark = pytest.mark.slow


def test_every_option_of_every_knob_changes_the_machine_code(compiler):
    toolchain, sources = toolchains.find(compiler), sorted(helpers.PROJECTS.glob("knobs/*.c"))
    # gcc would not split so small a program into partitions, nor copy its functions.
    for_gcc = ["--param=lto-min-partition=9", "--param=ipa-cp-eval-threshold=1"]
    common = ["-fPIC", *for_gcc * (compiler == "gcc")]

    def build(flags):
        helpers.output(toolchain.compiler.cc, "-O1", *common, *sources, *flags, "-o", "program")
        return elf.code_digest(Path("program").read_bytes())

    def code(chosen):
        recipe = compose(toolchain, {"level": "-O2"} | chosen)
        instrumenting = Injection(flags=recipe.flags, instrument=True)
        name = hashlib.sha256(repr(recipe.flags).encode()).hexdigest()
        if not (profile := Path(name).resolve()).exists():
            profile.mkdir()
            (raw := profile / "raw").mkdir()
            build([*recipe.flags, *toolchain.profile_flags(instrumenting)])
            helpers.output("./program", env=toolchain.profiles.counting_into(raw))
            toolchain.profiles.merge(raw, profile)
        using = Injection(flags=recipe.flags, profile=profile)
        return build([*recipe.all_flags, *toolchain.profile_flags(using)])

    idle = []
    for knob, options in toolchain.knobs.items():
        if not any(each.context_sensitive for each in options.values()):  # It has its own test.
            codes = {code({knob: option}) for option in options}
            idle += [knob] * (len(codes) < len(options))
    assert not idle
