import logging
from pathlib import Path

import pytest

import helpers
from hotforge.core import UsageError
from hotforge.core.settings import duration
from hotforge.pgo.pipeline import planning, project
from hotforge.pgo.settings import BuildSettings
from hotforge.pgo.sources import location


def plan(source, **settings):
    where = location.parse(str(source))
    (made,) = planning.make(
        BuildSettings(train=("x",), **settings), where, where.folder, None
    ).plans
    return made


def test_a_folder_without_a_build_system_is_a_usage_error():
    with pytest.raises(UsageError, match="--build"):
        plan(".")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("numpy>=1,<3", ["numpy<3,>=1"]),
        ("a[x,y], b==1 c", ["a[x,y]", "b==1", "c"]),
        ('a; python_version > "3"', ['a; python_version > "3"']),
    ],
)
def test_ways_to_write_requirements(tiny, text, expected):
    assert plan(tiny, requires=(text,)).workload.packages.requirements == (*expected,)


@pytest.mark.parametrize(
    ("budget", "tune", "seconds"),
    [
        ("90", False, 90),
        ("90s", False, 90),
        ("2m", False, 120),
        ("10", True, 10),
        ("90s", True, 90),
        ("1h", True, 3600),
    ],
)
def test_a_budget_means_the_same_with_and_without_tune(tiny, budget, tune, seconds):
    made = plan(tiny, budget=duration(budget), tune=tune)
    assert made.search_seconds + made.method.budget == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ignore_output": ("(",)}, "no regular expression"),
        ({"ignore_output": ("x*",)}, "matches every line"),
        ({"max_memory_ratio": 0.5}, "1 or more"),
    ],
)
def test_tolerances_that_make_no_sense_are_refused(tiny, settings, message):
    with pytest.raises(UsageError, match=message):
        plan(tiny, **settings)


@pytest.mark.slow
@pytest.mark.requires("gcc", "clang", "linkers.lld")
def test_a_dry_run_lists_the_stages_that_then_run(own_cache, caplog, monkeypatch):
    monkeypatch.delenv("CC")
    source = helpers.program("cmake")
    helpers.edit(source / "CMakeLists.txt", "TARGETS counter", "TARGETS archived counter")
    settings = BuildSettings(
        source=str(source), train=("counter left 999",), metric=("stdout",), budget=0.01
    )
    listed = project.describe(settings).stages
    assert not Path("dist").exists()
    caplog.set_level(logging.INFO)
    project.build(settings)
    ran = {each.removesuffix(" ...") for each in caplog.messages if each.endswith(" ...")}
    # So short a training calls for no remedy, and this project has no tests.
    assert ran == {"source", *listed} - {"remedies", "the project's tests"}


def test_a_project_of_two_build_systems_is_told_of_the_other(caplog):
    caplog.set_level("INFO")
    plan(helpers.program("make", helpers.program("cmake")))
    assert "building as cmake; --system can name make instead" in caplog.text
