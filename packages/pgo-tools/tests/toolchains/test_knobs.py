"""A knob that changes no binary would make the search time the same program again."""

import hashlib
from pathlib import Path

import pytest

import helpers
from hotforge.pgo import toolchains
from hotforge.pgo.artifacts import elf
from hotforge.pgo.pipeline.space import Space
from hotforge.pgo.toolchains.base import Profiling

pytestmark = pytest.mark.slow


def test_every_option_of_every_knob_changes_the_machine_code(compiler):
    toolchain, sources = toolchains.find(compiler), sorted(helpers.PROJECTS.glob("knobs/*.c"))
    # gcc would not split so small a program into partitions, nor copy its functions.
    for_gcc = ["--param=lto-min-partition=9", "--param=ipa-cp-eval-threshold=1"]
    common = ["-fPIC", *for_gcc * (compiler == "gcc")]

    space = Space(baseline=toolchain, toolchains=[toolchain])

    def build(flags):
        flags = [*toolchain.with_headers(flags), *toolchain.lto_link_flags(flags)]
        helpers.output(toolchain.compiler.cc, "-O1", *common, *sources, *flags, "-o", "program")
        return elf.image_digest(Path("program").read_bytes())

    def code(chosen):
        recipe = space.with_options(space.default(toolchain), {"level": "-O2"} | chosen)
        name = hashlib.sha256(repr(recipe.flags).encode()).hexdigest()
        if not (profile := Path(name).resolve()).exists():
            profile.mkdir()
            (raw := profile / "raw").mkdir()
            build([*recipe.flags, *toolchain.profile_flags(Profiling())])
            helpers.output("./program", env=toolchain.profiles.counting_into(raw))
            toolchain.profiles.merge(raw, profile)
        return build([*recipe.all_flags, *toolchain.profile_flags(Profiling(profile=profile))])

    idle = []
    for knob, options in toolchain.knobs.items():
        codes = {code({knob: option}) for option in options}
        idle += [knob] * (len(codes) < len(options))
    assert not idle
