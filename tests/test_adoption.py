"""hotforge from another repository's tasks.py and noxfile.py."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import helpers
import npu_samples
from hotforge import cli

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def _repository(monkeypatch):
    monkeypatch.chdir(helpers.project("theirs"))
    shutil.copytree(ROOT / "examples/adopter", ".", dirs_exist_ok=True)
    settings = {"train": helpers.TRAIN, "eval": helpers.EVAL, "metric": "stdout"}
    Path("hotforge.toml").write_text(
        "[pgo]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in settings.items())
    )


def run(*args):
    return subprocess.run([sys.executable, "-m", *args], capture_output=True, text=True)


def test_mounted_tasks_run_under_plain_invoke_and_keep_their_exit_status():
    listed = run("invoke", "--list").stdout
    assert [name in listed for name in ("clean", "doctor", "pgo.build", "npu.")] == [
        True,
        True,
        True,
        False,
    ]
    assert Path(json.loads(run("invoke", "pgo.build", "--json").stdout)["artifact"]).is_file()
    assert run("invoke", "doctor", "--require", "cpus>=99999").returncode == 3


@pytest.mark.requires("gcc.cxx")
def test_ready_sessions_run_at_once_on_one_cache(tmp_path, monkeypatch, own_cache):
    # pyenv has a shim for each of its Pythons, which works only if that one is selected.
    if subprocess.run("python3.11 -V && python3.12 -V", shell=True).returncode:
        helpers.lacking("Python 3.11 and 3.12")
    npu_samples.install_torch(tmp_path / "site", monkeypatch)
    npu_samples.Sample(Path("device").resolve())
    shutil.move("device", tmp_path / "device")  # Outside the source that the other sessions copy.
    helpers.edit(Path("noxfile.py"), '"device"', '"../device"')
    names = ["doctor", "pgo-3.11", "pgo-3.12", "pgo-3.12", "npu"]
    command = [sys.executable, "-m", "nox", "--error-on-missing-interpreters"]
    runs = [
        subprocess.Popen([*command, "--envdir", f"../nox{n}", "-s", name])
        for n, name in enumerate(names)
    ]
    assert [each.wait() for each in runs] == [0] * 5
    wheels = sorted(path.name.split("-")[::2][:2] for path in Path("dist").glob("*.whl"))
    assert [name for name, _ in wheels] == ["tiny", "tiny", "torch_npu"]
    assert not [*own_cache.glob("*/entries/runs/*")]  # Only a killed run leaves its steps.
    assert run("nox", "-s", "doctor", "--", "--require", "cpus>=99999").returncode == 1


def test_the_workflow_passes_actionlint():
    if not shutil.which("actionlint"):
        helpers.lacking("actionlint")
    subprocess.run(["actionlint", ROOT / ".github/workflows/ci.yml"], check=True)


def test_the_reference_is_that_of_these_tasks():
    made = subprocess.check_output(
        [sys.executable, ROOT / "ci/reference.py"], text=True, env=os.environ
    )
    assert made == (ROOT / "docs/reference.md").read_text(), "run ./forge reference"


def test_the_reference_names_each_flag_of_a_task_and_describes_it_once():
    page = (ROOT / "docs/reference.md").read_text()
    sections = dict(part.split("\n", 1) for part in page.split("\n## ")[1:])
    rows = [line for line in page.splitlines() if line.startswith("- `--")]
    assert len(rows) == len(set(rows)) > 0
    assert "The opposite of" not in page
    tasks = cli.namespace()
    for name in tasks.task_names:
        meanings = {
            key.replace("_", "-"): meaning.replace("*", "\\*")
            for key, meaning in tasks[name].help.items()
            if not meaning.startswith("The opposite of")
        }
        assert set(re.findall(r"`--([\w-]+)", sections[name])) == set(meanings), name
        described = sections[name] + sections["Shared flags"]
        assert [key for key, meaning in meanings.items() if meaning not in described] == [], name


def test_bash_completes_tasks_and_flags(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")

    def offered(*words):
        script = 'eval "$(hotforge --print-completion-script bash)"; COMP_WORDS=(hotforge "$@"); COMP_CWORD=$#\n'
        script += '"$(complete -p hotforge | sed "s/.*-F //; s/ .*//")" hotforge "${@: -1}"; echo "${COMPREPLY[@]}"'
        return subprocess.check_output(["bash", "-c", script, "bash", *words], text=True).split()

    assert offered("cache.") == ["cache.info", "cache.prune"]
    assert offered("pgo.build", "--tu") == ["--tune"]
