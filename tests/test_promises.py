"""What users rely on: the public surface, and the files that they have stored."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

import helpers
import json_fields
import surface
from hotforge import jobtree, pgo, probes
from hotforge.cli.schema import SETTINGS
from hotforge.core import settings
from hotforge.pgo.artifacts.install_tree import InstallTree
from hotforge.pgo.internal_api import application, optimisation
from hotforge.pgo.profiles import bundle

PROMISES = Path(__file__).with_name("promises")
BUNDLES = [f"v{version}.hfprofile" for version in range(1, bundle.VERSION + 1)]


def test_nothing_public_has_gone_and_all_that_is_public_is_recorded():
    path, now = PROMISES / "surface.txt", surface.current()
    promised = {*path.read_text().splitlines()}
    changelog = (surface.ROOT / "CHANGELOG.md").read_text()
    assert sorted(line for line in promised - now if not surface.has_step(line, changelog)) == []
    if os.environ.get("HOTFORGE_TEST_RECORD"):
        path.write_text("".join(f"{line}\n" for line in sorted(now)))
    else:
        assert sorted(now - promised) == [], "promise these with HOTFORGE_TEST_RECORD=1"


@pytest.mark.parametrize(
    ("line", "is_released"),
    [
        ("task pgo.old --flag VALUE", True),
        ("task pgo.old --kept VALUE", False),
        ("task pgo.other --flag VALUE", False),
        ("task pgo.old", False),
        ("hotforge.pgo.call(size=1)", True),
        ("hotforge.pgo.call(other=1)", False),
    ],
)
def test_a_name_may_go_only_if_one_step_of_the_changelog_names_it(line, is_released):
    steps = "- `pgo.old` has no `--flag`.\n- Give `--kept` to `pgo.new`.\n- `pgo.call`:\n  leave out `size=1`.\n"
    assert surface.has_step(line, steps) == is_released


@pytest.mark.parametrize(
    "broken",
    [
        "def f(b, a=1): ...",
        "def f(a): ...",
        "def f(a, b): ...",
        "def f(a, *, b=1): ...",
        "def f(a, b=2): ...",
        "f = 1",
    ],
)
def test_the_check_sees_a_break(broken):
    def lines(code):
        helpers.script("src/hotforge/m.py", f"__all__ = ['f']\n{code}")
        return {*surface.python_api([Path("src").resolve()])}

    before = lines("def f(a, b=1): ...")
    assert before <= lines("def f(a, b=1, c=2): ...")
    assert before - lines(broken)


def test_every_task_with_json_has_promised_fields():
    tasks = {line.split()[1] for line in surface.tasks() if line.endswith(" --json")}
    assert tasks == {
        line.split()[0].partition("--")[0] for line in json_fields.FILE.read_text().splitlines()
    }
    with pytest.raises(AssertionError, match="no longer gives"):
        json_fields.require(["llvm.rev"], {"schema": 1})


@pytest.mark.parametrize(
    ("task", "kind"),
    [
        ("pgo.app", application.Result),
        ("pgo.build", pgo.BuildResult),
        ("pgo.compare", pgo.Comparison),
        ("pgo.hotspots", pgo.Hotspots),
        ("pgo.inspect", pgo.Inspection),
        ("pgo.llvm", optimisation.Result),
        ("pgo.try", pgo.EditResult),
    ],
)
def test_the_fields_that_only_some_runs_fill_are_promised_too(task, kind):
    json_fields.require_promised(task, {*json_fields.declared(kind)})


@pytest.fixture
def stored():
    """Copies, since opening may write. The originals must never be made anew."""
    return Path(shutil.copytree(PROMISES / "stored", "stored", symlinks=True)).resolve()


def test_a_bundle_and_its_published_copy(stored):
    saved = bundle.read(stored / "v1.hfprofile")
    assert (saved.system, str(saved.compiler), saved.transforms) == (
        "make",
        "gcc 12.2.0",
        ("bolt",),
    )
    assert sorted(Path(name).suffix for name in saved.profile) == [
        ".fdata",
        ".gcda",
        ".gcda",
        ".json",
    ]
    for name in (*BUNDLES, "published-v1/v1.hfprofile.xz"):
        assert {each.name: each.count for each in pgo.inspect(stored / name).hottest}[
            "left_step"
        ] == 1000


def trained_parts(result):
    """The hot sources, and how many of their functions the compiler found counts for."""
    assert not any("stale" in note for note in result.notes)
    assert helpers.output(result.artifact / "bin/counter", "left", "3") == "3"
    return {each.path for each in result.sources}, result.profiled_functions


@pytest.mark.requires("gcc>=12.2", "gcc<12.3", "bolt")
@pytest.mark.parametrize("name", BUNDLES)
def test_a_bundle_still_builds(stored, name):
    """Where a bundle lists no sources, its counts choose, and main.c has too few of them."""
    result = pgo.build(stored / "source-of-v1", profile=stored / name)
    expected = ({"main.c", "steps.c"}, 3) if bundle.read(stored / name).hot else ({"steps.c"}, 2)
    assert trained_parts(result) == expected


@pytest.mark.requires("clang>=19", "clang<20", "linkers.lld")
def test_a_bundle_of_clangs_that_names_another_folder_still_builds(stored):
    command = '$CC -O2 "$PWD"/main.c "$PWD"/steps.c -o counter'
    result = pgo.build(
        stored / "source-of-v1", profile=stored / "v3-clang.hfprofile", build=command
    )
    assert trained_parts(result) == ({"steps.c"}, 2)


@pytest.mark.requires("gcc>=12.2", "gcc<12.3")
def test_collected_counts_still_build(stored):
    result = pgo.build(stored / "source-of-v1", counts=stored / "v1.hfcounts")
    assert trained_parts(result) == ({"steps.c"}, 2)


@pytest.mark.parametrize("name", ["tree-v1", "tree-v2"])
def test_an_install_trees_mark(stored, name):
    InstallTree.require_replaceable(stored / name)
    (stored / name / "more").touch()
    with pytest.raises(Exception, match="left alone"):
        InstallTree.require_replaceable(stored / name)


def test_a_job_store_is_read_and_resumed(stored, hotforge):
    store = stored / "jobs-v1"
    status = json.loads(hotforge("jobs.status", "--store", store, "--json").stdout)
    assert (status["state"], status["counts"]["done"]) == ("failed", 5)
    if sys.version_info[:2] == (3, 11):  # A store needs the Python that made it.
        Path("input").write_text("here")
        assert jobtree.resume(store) == [2, "here"]


def test_settings(stored):
    assert settings.saved(SETTINGS, "pgo", stored / "settings-v1") == {
        "train": ("one", "two"),
        "eval": ("three",),
        "lto": True,
        "budget": 30,
    }


def test_a_recorded_machine(stored):
    assert probes.probe("memory", host=probes.Host.load(stored / "host-v1.json")).value == 2 << 20


def test_a_trace(stored, hotforge):
    report = json.loads(hotforge("scorep.report", "--input", stored / "trace-v1", "--json").stdout)
    assert {each["name"]: each["calls"] for each in report["regions"]}["__main__:f"] == 2
    assert report["sink"] == "builtin"
