"""Fills the templates, and puts the files in the repository. None is ever overwritten."""

import os
import re
import shlex
import textwrap
from collections.abc import Collection, Mapping
from pathlib import Path

import jinja2

from hotforge.core import UsageError
from hotforge.pgo.builders.system import System
from hotforge.pgo.ci_jobs import machine

PATHS = {"github": ".github/workflows/hotforge.yml", "gitlab": ".gitlab/hotforge.yml"}
PROFILE = "hotforge.hfprofile"
"""The bundle that is committed, in the project's folder."""

_GITLAB_MAIN, _GITLAB_INCLUDE = ".gitlab-ci.yml", f"include:\n  - local: {PATHS['gitlab']}\n"


def planned(
    folder: Path, services: Collection[str], system: System, compiler: str | None
) -> dict[Path, str]:
    """Each file with its text. Raises if one is there with another."""
    if not services:
        return {}
    top = next((p for p in (folder, *folder.parents) if os.path.lexists(p / ".git")), folder)
    inside = os.path.relpath(folder, top)
    if not re.fullmatch(r"[\w.+ /@-]+", inside):  # Both services expand $ before the shell does.
        cause = f"the folder {inside!r} has a character that a CI service may read as code"
        raise UsageError(cause, "rename it with letters, digits, spaces and . _ + -")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        variable_start_string="<<",  # GitHub's own expressions have the usual braces.
        variable_end_string=">>",
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    found = machine.for_project(folder, system, compiler)
    environment.globals |= {
        "machine": found,
        "packages": textwrap.wrap(" ".join(found.packages), 72, break_on_hyphens=False),
        "enter": inside != "." and shlex.quote(f"./{inside}"),
        "profile": PROFILE,
    }
    files = {
        top / PATHS[name]: environment.get_template(f"{name}.yml.jinja").render()
        for name in services
    }
    for path, text in files.items():
        if os.path.lexists(path) and not (path.is_file() and path.read_bytes() == text.encode()):
            raise UsageError(f"{path} exists, and was left alone", "move it away")
    if "gitlab" in services and not os.path.lexists(top / _GITLAB_MAIN):
        files[top / _GITLAB_MAIN] = _GITLAB_INCLUDE
    return files


def write(files: Mapping[Path, str]) -> None:
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def next_steps(files: Collection[Path]) -> list[str]:
    if not files:
        return ["--workflow adds CI jobs for GitHub Actions, and --gitlab for GitLab"]
    steps = [f"CI jobs: {path}" for path in files]
    for path in (each for each in files if each.match(PATHS["gitlab"])):
        main = path.parents[1] / _GITLAB_MAIN
        if main not in files and PATHS["gitlab"].encode() not in main.read_bytes():
            steps.append(f"add `- local: {PATHS['gitlab']}` to the `include` of {main}")
        steps.append("add a pipeline schedule in GitLab")
    return [
        *steps,
        "set the CI variable HOTFORGE_SOURCE to hotforge's git URL",
        f"commit the bundle of pgo.build, or of the training job, as {PROFILE}",
    ]
