"""The GitHub Actions workflow that `init --workflow` writes."""

from pathlib import Path

from hotforge.core import UsageError

PATH = ".github/workflows/hotforge.yml"

_TEXT = """\
# Fails when the optimised build is no longer shown to be faster than the plain one.
name: Speed

on:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  gain:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Install hotforge
        env:
          # A repository variable with what pip installs hotforge from, such as a git URL.
          SOURCE: ${{ vars.HOTFORGE_SOURCE }}
        run: python -m pip install "${SOURCE:?set the repository variable HOTFORGE_SOURCE}"
      - name: Guard the gain
        run: hotforge pgo.build --min-speedup 1.02
      - name: Show the report
        if: always()
        run: cat dist/*.report.md >> "$GITHUB_STEP_SUMMARY"
"""


def write(project: Path, *, dry_run: bool) -> Path:
    path = project / PATH
    if path.exists() and path.read_bytes() != _TEXT.encode():
        raise UsageError(
            f"{path} exists, and was left alone", "move it away, or leave out --workflow"
        )
    if not dry_run:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(_TEXT)
    return path
