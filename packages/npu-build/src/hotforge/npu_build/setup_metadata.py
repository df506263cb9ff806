"""Reads the metadata in a setup.py or setup.cfg, without running any of the project's code."""

import ast
import configparser
import glob
import os
import re
from pathlib import Path
from typing import Any

from hotforge.core import UsageError, settings

COMPUTED = object()
"""The value of an argument that only running setup.py would give."""

_USUAL_LICENCES = ("LICEN[CS]E*", "COPYING*", "NOTICE*", "AUTHORS*")
_SAME_NAME = ("name", "version", "description", "classifiers")
_RENAMED = {
    "install_requires": "dependencies",
    "extras_require": "optional-dependencies",
    "python_requires": "requires-python",
}
_CONVERTED = {
    "long_description": "readme",
    "license": "license",
    "url": "urls",
    "author": "authors",
    "author_email": "authors",
    "entry_points": "entry-points",
}


def read(root: Path) -> dict[str, Any]:
    """Return the keys of a `[project]` table. A value that cannot be read is `COMPUTED`."""
    given = _setup_cfg(root / "setup.cfg") | _setup_arguments(root / "setup.py")
    table = {name: given[name] for name in _SAME_NAME if name in given}
    table |= {key: given[name] for name, key in _RENAMED.items() if name in given}
    table |= {key: COMPUTED for name, key in _CONVERTED.items() if given.get(name) is COMPUTED}
    known = {name: value for name, value in given.items() if value and value is not COMPUTED}
    if "long_description" in known:
        kind = known.get("long_description_content_type", "text/plain")
        table["readme"] = {"text": known["long_description"], "content-type": kind}
    if "license" in known:
        table["license"] = {"text": known["license"]}
    if "url" in known:
        table["urls"] = {"Homepage": known["url"]}
    author = {"name": known.get("author"), "email": known.get("author_email")}
    if any(author.values()):
        table["authors"] = [{key: value for key, value in author.items() if value}]
    if isinstance(known.get("entry_points"), dict):
        table |= _entry_points(known["entry_points"])
    return table


def licence_files(root: Path) -> list[Path]:
    """Return the licence files that setuptools would put in a wheel, relative to `root`."""
    given = _setup_cfg(root / "setup.cfg") | _setup_arguments(root / "setup.py")
    of_tool = settings.pyproject(root).get("tool", {}).get("setuptools", {})
    patterns = of_tool.get("license-files", given.get("license_files", COMPUTED))
    if patterns is COMPUTED or patterns is None:
        patterns = _USUAL_LICENCES
    elif isinstance(patterns, str):
        patterns = patterns.replace(",", " ").split()
    found = {
        Path(name) for each in patterns for name in glob.glob(each, root_dir=root, recursive=True)
    }
    inside = (path for path in found if not path.is_absolute() and ".." not in path.parts)
    return sorted(path for path in inside if (root / path).is_file() and path.name[-1] != "~")


def constants(path: Path) -> dict[str, Any]:
    """Return the values that a Python file gives its top-level names."""
    return _constants(_parse(path))


def _entry_points(groups: dict[str, Any]) -> dict[str, Any]:
    parsed = {}
    for group, lines in groups.items():
        entries = lines.strip().splitlines() if isinstance(lines, str) else lines
        parts = (entry.partition("=") for entry in entries)
        parsed[group] = {name.strip(): target.strip() for name, _, target in parts}
    scripts, gui_scripts = parsed.pop("console_scripts", {}), parsed.pop("gui_scripts", {})
    return {"scripts": scripts, "gui-scripts": gui_scripts, "entry-points": parsed}


def _setup_cfg(path: Path) -> dict[str, Any]:
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read(path, encoding="utf-8-sig")
    except (configparser.Error, UnicodeDecodeError) as error:
        raise UsageError(f"cannot read {path}: {error}", "correct it") from None
    given: dict[str, Any] = {}
    for section in filter(parser.has_section, ("metadata", "options")):
        for name, value in parser.items(section):
            is_list = name in ("classifiers", "install_requires")
            plain = value.strip().splitlines() if is_list else value
            given[name] = COMPUTED if value.startswith(("attr:", "file:")) else plain
    if parser.has_section("options.entry_points"):
        given["entry_points"] = dict(parser.items("options.entry_points"))
    return given


def _parse(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes() if path.is_file() else "")
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"cannot read {path}: {error}", "correct it") from None


def _setup_arguments(path: Path) -> dict[str, Any]:
    tree = _parse(path)
    names = _constants(tree)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("setup", "setuptools.setup"):
            return {each.arg: _evaluate(each.value, names) for each in node.keywords if each.arg}
    return {}


def _constants(tree: ast.Module) -> dict[str, Any]:
    """A name counts only if it is assigned once, and none of its methods is called."""
    changed = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            changed.append(node.id)
        elif isinstance(node, ast.Expr | ast.Assign | ast.AugAssign):
            first = re.match(r"\w+(?=[.\[])", ast.unparse(node))
            changed += [first[0]] if first else []
    names: dict[str, Any] = {}
    for node in tree.body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                if isinstance(target, ast.Name) and changed.count(target.id) == 1:
                    names[target.id] = _evaluate(node.value, names)
    return names


def _evaluate(node: ast.expr, names: dict[str, Any]) -> Any:
    if isinstance(node, ast.Name):
        return names.get(node.id, COMPUTED)
    if isinstance(node, ast.Call) and ast.unparse(node.func) in ("os.environ.get", "os.getenv"):
        arguments = [_evaluate(each, names) for each in node.args]
        is_plain = len(arguments) == 2 and all(isinstance(each, str) for each in arguments)
        return os.environ.get(*arguments) if is_plain else COMPUTED
    try:
        value = ast.literal_eval(node)
    except (ValueError, TypeError):
        return COMPUTED
    return list(value) if isinstance(value, tuple) else value
