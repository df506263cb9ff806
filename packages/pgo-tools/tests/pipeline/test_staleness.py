import logging

import pytest

import helpers
from hotforge import pgo
from hotforge.core import UsageError

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow]


def test_staleness_is_the_share_of_counts_that_no_longer_fit(build_program, compiler, caplog):
    source = helpers.program("make")
    bundle = build_program(source, compiler=compiler).profile
    helpers.edit(source / "steps.c", "static volatile", "/* A new comment. */\nstatic volatile")
    caplog.clear()
    with caplog.at_level(logging.INFO):
        commented = pgo.build(source, profile=bundle, out="commented")
    builds = [each.split()[0] for each in caplog.messages if " build (" in each and "done" in each]
    assert builds == ["plain", "optimised"]
    assert commented.stale_share == 0
    assert helpers.output(commented.artifact / "bin/counter", "cold") == "right"

    helpers.edit(source / "steps.c", "i < count;", "i < count && sink != 77777;")
    with pytest.raises(UsageError, match=r"[56]\d\.\d% of the profile's counts are stale, in walk"):
        pgo.build(source, profile=bundle, out="changed", max_stale=0.1)
    changed = pgo.build(source, profile=bundle, out="changed", max_stale=0.8)
    assert any("stale, in walk" in note for note in changed.notes)
    retrained = build_program(source, compiler=compiler, out="retrained").profile
    assert pgo.inspect(bundle, retrained).overlap < 0.6

    helpers.edit(source / "steps.c", "left_step", "other_step")
    renamed = pgo.build(source, profile=bundle, out="renamed", max_stale=1)
    assert renamed.stale_share > 0.99
