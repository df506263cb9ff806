"""The CI jobs that `init` writes."""

import contextlib
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import yaml

import helpers

pytestmark = pytest.mark.requires("gcc")
GITHUB, GITLAB = ".github/workflows/hotforge.yml", ".gitlab/hotforge.yml"
SETTINGS = """[pgo]
train = "counter left 100000"
eval = "counter"
metric = "stdout"
cflags = "-DCOST=0.5"
"""


@pytest.fixture
def repository(hotforge):
    """Its project lies in a folder, and has its settings already."""
    (helpers.program("make", "top/my tool") / "hotforge.toml").write_text(SETTINGS)
    helpers.commit_all("top")
    hotforge("init", "--project", "top/my tool", "--workflow", "--gitlab")
    return Path("top").resolve()


def github_steps(top, job):
    steps = yaml.safe_load((top / GITHUB).read_text())["jobs"][job]["steps"]
    return [each["run"] for each in steps if "run" in each]


def test_both_files_are_valid_and_run_the_same_lines(repository, hotforge):
    helpers.require_programs("actionlint")
    helpers.output("actionlint", repository / GITHUB)
    schema = "--builtin-schema", "vendor.gitlab-ci", GITLAB, ".gitlab-ci.yml"
    helpers.output(sys.executable, "-m", "check_jsonschema", *schema, cwd=repository)
    gitlab = yaml.safe_load((repository / GITLAB).read_text())
    for job in ("check", "train"):
        lines = [*gitlab[".hotforge"]["before_script"], *gitlab[f"hotforge-{job}"]["script"]]
        assert lines == github_steps(repository, job)[:-1]
    helpers.edit(repository / GITHUB, "0.1", "0.2")
    refused = hotforge("init", "--project", "top/my tool", "--workflow", status=2)
    assert "was left alone" in refused.stderr


def test_the_gitlab_jobs_create_no_merge_request_pipeline(repository):
    """One would take the place of the project's branch pipeline in the check before a merge."""
    jobs = yaml.safe_load((repository / GITLAB).read_text())
    rules = [rule["if"] for job in jobs.values() for rule in job.get("rules", ())]
    assert len(rules) == 2
    assert all("$CI_PIPELINE_SOURCE == " in each and "merge_request" not in each for each in rules)


@pytest.mark.slow
def test_training_hands_back_a_profile_that_passes_until_it_is_stale(repository, hotforge):
    """The two steps that install are left out, and this environment stands in for their venv."""
    Path("hotforge-venv").symlink_to(Path(sys.executable).parents[1])
    env = os.environ | {"HOME": os.getcwd(), "GITHUB_STEP_SUMMARY": f"{os.getcwd()}/summary"}

    def run(job):
        script = "\n".join(f"(\n{each})" for each in github_steps(repository, job)[2:])
        argv = ["sh", "-ec", script]
        return subprocess.run(argv, cwd=repository, env=env, capture_output=True, text=True)

    assert "There is no hotforge.hfprofile" in run("check").stderr
    assert (trained := run("train")).returncode == 0, trained.stderr
    commit = helpers.output("git", "rev-parse", "HEAD", cwd=repository)
    assert f"Commit: `{commit}`" in Path("summary").read_text()
    shutil.copy(repository / "hotforge-out/hotforge.hfprofile", repository / "my tool")
    shutil.rmtree(repository / "hotforge-out")
    with contextlib.chdir(repository / "my tool"):
        hotforge("pgo.export", "--profile", "hotforge.hfprofile")
    assert (trained := run("train")).returncode == 0, trained.stderr
    with tarfile.open(repository / "hotforge-out/pgo.tar.gz") as packed:
        assert packed.getmember("pgo/bin/cc").mode & 0o100
    assert (checked := run("check")).returncode == 0, checked.stderr
    assert "instrumented" not in checked.stderr
    helpers.edit(repository / "my tool/steps.c", "__builtin_expect", "if (i % 3) __builtin_expect")
    assert (stale := run("check")).returncode != 0
    assert "counts are stale, in walk" in stale.stderr
