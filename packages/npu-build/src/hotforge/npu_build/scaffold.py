"""Writes a new project from the template."""

import importlib.metadata
import json
import keyword
import re
from pathlib import Path

from hotforge.core import MissingError, UsageError
from hotforge.npu_build import target

_TEMPLATE = Path(__file__).with_name("template")
_RESERVED = ("torch", "torchgen", "hotforge", "build", "dist", "scripts", "third_party")


def write(root: Path, package: str) -> Path:
    if (
        not re.fullmatch(r"[A-Za-z]\w*(?<!_)", package, re.ASCII)
        or keyword.iskeyword(package)
        or package in _RESERVED
    ):
        raise UsageError(f"{package!r} cannot name the package", "give a name such as torch_mynpu")
    paths = sorted(path for path in _TEMPLATE.rglob("*") if path.is_file())
    names = [str(p.relative_to(_TEMPLATE)).removesuffix(".in") for p in paths]
    targets = [
        root / n.replace("PACKAGE", package).replace("gitignore", ".gitignore") for n in names
    ]
    if taken := [path for path in (*targets, root / package) if path.exists()]:
        raise UsageError(f"{taken[0]} exists, and nothing was written", "give a new --project")
    requires = json.dumps(_build_requirements())
    for source, path in zip(paths, targets, strict=True):
        text = source.read_text().replace("@PACKAGE@", package).replace("@REQUIRES@", requires)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return root


def _build_requirements() -> list[str]:
    """Require hotforge by the place that it was installed from, since it is on no index."""
    try:
        torch = f"torch=={target.find().torch.release}"
    except MissingError:
        torch = "torch"
    for distribution in importlib.metadata.distributions(name="hotforge"):
        if origin := json.loads(distribution.read_text("direct_url.json") or "{}"):
            url, vcs = origin["url"], origin.get("vcs_info")
            url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else url
            return [f"hotforge[npu] @ {url}", torch]
    return [torch]
