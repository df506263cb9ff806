import json
import tomllib
from pathlib import Path

import pytest

import helpers


@pytest.mark.slow
def test_after_init_a_bare_build_works_from_the_projects_tests(hotforge, monkeypatch):
    monkeypatch.chdir(helpers.project())
    helpers.script("tests/test_it.py", "import tiny\ndef test_it(): assert tiny.left(500) == 500")
    assert json.loads(hotforge("init", "--json").stdout)["settings"]["requires"] == ["pytest"]
    monkeypatch.setenv("HOTFORGE_PGO_BUDGET", "0.01")
    assert "wheel:" in hotforge("pgo.build").stdout


def test_init_finds_a_programs_scripts(hotforge):
    source = helpers.program("make")
    helpers.script(source / "bench/train.sh", "counter left 1000")
    helpers.script(source / "eval.sh", "counter left 5")
    assert "would write" in hotforge("init", "--project", source, "--dry-run").stdout
    assert not (source / "hotforge.toml").exists()
    hotforge("init", "--project", source)
    saved = tomllib.loads((source / "hotforge.toml").read_text())["pgo"]
    assert saved == {"train": ["sh bench/train.sh"], "eval": "sh eval.sh"}
    assert "was left alone" in hotforge("init", "--project", source, status=2).stderr


def test_init_run_again_changes_only_what_its_flags_give(hotforge):
    path = helpers.project() / "hotforge.toml"
    before = '\ufeffversion = 1\r\n[pgo]\r\n# Mine.\r\ntrain = "one"\r\nbudget = "5s"\r\n'
    path.write_bytes(before.encode())
    hotforge("init", "--project", path.parent, "--train", "two", "--manylinux", "2_17")
    after = before.replace('"one"', '["two"]') + 'manylinux = "2_17"\r\n'
    assert path.read_bytes() == after.encode()


PYPERF = """import pyperf, tiny
pyperf.Runner().bench_func("left", tiny.left, 100000)
"""
ASV = """import tiny
def time_left():
    tiny.left(100000)
"""


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["pyperf", "asv"])
def test_init_finds_benchmarks_that_then_train(hotforge, monkeypatch, tool):
    monkeypatch.chdir(source := helpers.project())
    helpers.write(source, benchmarks__speed_py=PYPERF if tool == "pyperf" else ASV)
    if tool == "asv":
        Path("benchmarks/__init__.py").touch()
        Path("asv.conf.json").write_text(
            json.dumps({"version": 1, "repo": ".", "environment_type": "virtualenv"})
        )
        helpers.commit_all(source)
    assert json.loads(hotforge("init", "--json").stdout)["settings"]["requires"] == [tool]
    flags = ["--eval", helpers.EVAL, "--metric", "stdout", "--budget", "0.01", "--ignore-output=.*"]
    assert "wheel:" in hotforge("pgo.build", *flags).stdout


def test_init_makes_up_no_training(hotforge):
    assert "--train" in hotforge("init", "--project", helpers.program("make"), status=2).stderr
    assert "--build" in hotforge("init", status=2).stderr
    assert not [*Path().rglob("hotforge.toml")]


def test_init_prefers_pytests_benchmarks_to_its_tests(hotforge):
    source = helpers.project()
    helpers.write(source, tests__test_it_py="", bench__bench_it_py="def test_it(benchmark): ...")
    found = json.loads(hotforge("init", "--project", source, "--json").stdout)["settings"]
    assert found["train"][0].endswith("--benchmark-disable bench/bench_it.py")
    assert "pytest-benchmark" in found["requires"]


def test_init_adds_to_settings_in_pyproject_and_keeps_any_text(hotforge):
    path = helpers.project() / "pyproject.toml"
    before = (
        (path.read_text() + '[tool.hotforge.npu]\npackage = "x"').replace("\n", "\r\n").encode()
    )
    path.write_bytes(before)
    command = 'echo "it\'s" \\ 東京 😀\n\x7f'
    hotforge("init", "--project", path.parent, "--train", command)
    assert path.read_bytes().startswith(before)
    assert tomllib.loads(path.read_text())["tool"]["hotforge"]["pgo"] == {"train": [command]}
    assert not path.with_name("hotforge.toml").exists()


NOXFILE = """
import nox
for name in ("base", "middle", "top", "apart"):
    nox.session(name=name, python=["3.11"], tags=["test"])(lambda session: None)
nox.session(name="lint")(lambda session: None)
"""


@pytest.mark.parametrize(
    ("changed", "sessions"),
    [
        (None, ""),
        ("packages/base/é x.py", "base middle top lint"),
        ("packages/top/new.py", "top lint"),
        ("docs/page.md", "lint"),
        ("requirements.lock", "base middle top apart lint"),
    ],
)
def test_the_matrix_has_what_changed_and_what_depends_on_it(hotforge, changed, sessions):
    for name, needs in {
        "base": [],
        "middle": ["My_Base>1"],
        "top": ["my-middle"],
        "apart": ["x"],
    }.items():
        helpers.script(
            f"packages/{name}/pyproject.toml",
            f'[project]\nname = "my-{name}"\ndependencies = {needs}',
        )
    helpers.edit(Path("packages/top/pyproject.toml"), "dependencies", "[dependency-groups]\ntest")
    Path("noxfile.py").write_text(NOXFILE)
    Path(".gitignore").write_text("__pycache__")
    helpers.commit_all(".")
    helpers.git(".", "tag", "before")
    if changed:
        helpers.script(changed, "")
    for _ in ("before the commit", "after it")[: 1 + bool(changed)]:
        matrix = json.loads(hotforge("ci.matrix", "--since", "before").stdout)
        assert [each["name"] for each in matrix.pop("include")] == sessions.split()
        assert not matrix
        helpers.git(".", "add", "-A")
        helpers.git(".", "commit", "--allow-empty", "-m", "Change")


def test_the_whole_matrix_and_its_errors(hotforge):
    assert "no noxfile.py" in hotforge("ci.matrix", status=2).stderr
    Path("noxfile.py").write_text(NOXFILE)
    entries = json.loads(hotforge("ci.matrix", "--tag", "test", "--json").stdout)["include"]
    assert (len(entries), entries[0]) == (
        4,
        {"session": "base-3.11", "name": "base", "python": "3.11"},
    )
    helpers.commit_all(".")
    assert "cannot compare" in hotforge("ci.matrix", "--since=--all", status=2).stderr
