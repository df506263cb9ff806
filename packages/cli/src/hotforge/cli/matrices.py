"""Which nox sessions a change calls for."""

import json
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from hotforge.core import MissingError, UsageError, process, settings


def entries(since: str | None, tags: Sequence[str], packages: Path) -> list[dict[str, str]]:
    """A session belongs to the package whose folder has its name. The others guard everything."""
    sessions = [each for each in _sessions() if not tags or {*tags} & {*each["tags"]}]
    if since:
        needs, changed = _dependencies(packages), _changed(since)
        owners = {_owner(path, packages, needs) for path in changed if path.suffix != ".md"}
        affected = (
            set(needs) if None in owners else _with_dependents({*filter(None, owners)}, needs)
        )
        sessions = [
            s for s in sessions if changed and (s["name"] in affected or s["name"] not in needs)
        ]
    return [
        {key: str(each[key] or "") for key in ("session", "name", "python")} for each in sessions
    ]


def _sessions() -> list[dict[str, str]]:
    if not Path("noxfile.py").is_file():
        raise UsageError(f"there is no noxfile.py in {Path.cwd()}", "run this beside one")
    if not find_spec("nox"):
        raise MissingError("nox is not installed", "install it beside hotforge: pip install nox")
    finished = process.run([sys.executable, "-m", "nox", "--list", "--json"])
    listing = finished.check("listing the sessions", "correct noxfile.py").stdout
    return list(json.loads(listing.splitlines()[-1]))


def _changed(since: str) -> list[Path]:
    """Since HEAD left that ref, with what is not committed yet. A moved file counts twice."""
    base = process.run(["git", "merge-base", "--end-of-options", since, "HEAD"])
    if not base.ok:
        raise UsageError(
            f"cannot compare with {since!r}: {base.stderr.strip() or 'it shares no history'}",
            "give a ref of this repository; in a shallow clone, run git fetch --unshallow",
        )
    commands = (
        [
            "git",
            "diff",
            "-z",
            "--name-only",
            "--no-renames",
            "--relative",
            base.stdout.strip(),
            "--",
        ],
        ["git", "ls-files", "-z", "--others", "--exclude-standard"],
    )
    names = (name for argv in commands for name in process.run(argv).check().stdout.split("\0"))
    return [Path(name) for name in names if name]


def _dependencies(packages: Path) -> dict[str, set[str]]:
    """Each package's folder, with those of the packages that it declares."""
    files = {p.parent.name: settings.read_toml(p) for p in packages.glob("*/pyproject.toml")}
    projects = {name: content.get("project", {}) for name, content in files.items()}
    folders = {canonicalize_name(each.get("name", name)): name for name, each in projects.items()}
    needs = {}
    for name, project in projects.items():
        groups = [
            project.get("dependencies", ()),
            *project.get("optional-dependencies", {}).values(),
            *files[name].get("dependency-groups", {}).values(),
        ]
        listed = (each for group in groups for each in group if isinstance(each, str))
        wanted = {canonicalize_name(Requirement(each).name) for each in listed}
        needs[name] = {folders[each] for each in wanted & folders.keys()}
    return needs


def _owner(path: Path, packages: Path, needs: Mapping[str, object]) -> str | None:
    inside = path.absolute().is_relative_to
    return next((name for name in needs if inside((packages / name).absolute())), None)


def _with_dependents(changed: set[str], needs: Mapping[str, set[str]]) -> set[str]:
    more = {name for name, own in needs.items() if own & changed} - changed
    return _with_dependents(changed | more, needs) if more else changed
