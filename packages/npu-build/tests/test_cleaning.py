import os
from pathlib import Path

import pytest

import helpers
from hotforge import npu_build
from hotforge.core import UsageError

RULES = "*.o\n!keep.o\n/top.txt\nbuild/\nlink\n# BEGIN NOT-CLEAN-FILES\n.env\n!spared.o\n"
GONE = {
    "a.o",
    "sub/東 京.o",
    os.fsdecode(b'odd\xff"\n.o'),
    "top.txt",
    "build/x/y",
    "build/out",
    "link",
}
KEPT = {"keep.o", "spared.o", "sub/top.txt", ".env", "sub/build", "main.cpp"}


def files(root):
    found = (path for path in root.rglob("*") if path.is_symlink() or path.is_file())
    return {str(p.relative_to(root)) for p in found if ".git" not in str(p.relative_to(root))}


@pytest.fixture
def root():
    root = Path("repo/project").resolve()
    for name in (GONE | KEPT) - {"link", "build/out"}:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    helpers.script("outside/precious.o", "")
    for name in ("link", "build/out"):
        (root / name).symlink_to(Path("outside").resolve())
    (root / ".gitignore").write_text(RULES)
    return root


@pytest.mark.parametrize("saved", [RULES, "\ufeff" + RULES.replace("\n", "\r\n")])
def test_gits_rules_above_the_marker_decide(root, saved):
    (root / ".gitignore").write_bytes(saved.encode())
    listed = npu_build.clean(root, dry_run=True)
    assert files(root) == GONE | KEPT
    assert {*listed} == {*npu_build.clean(root)} == {root / name for name in GONE}
    assert (files(root), (root / "build").exists()) == (KEPT, False)
    assert Path("outside/precious.o").exists()


def test_tracked_files_and_nested_repositories_stay(root):
    helpers.commit_all("repo")
    helpers.git(root, "add", "-f", "a.o", "build/x/y")
    helpers.script(root / "build/nested/work.o", "")
    helpers.commit_all(root / "build/nested")
    npu_build.clean(root)
    assert files(root) == KEPT | {"a.o", "build/x/y", "build/nested/work.o"}


def test_without_the_marker_it_lists_and_asks(root):
    (root / ".gitignore").write_text(".env\n")
    with pytest.raises(UsageError, match=r"(?s)\.env.*--yes"):
        npu_build.clean(root)
    assert ".env" in files(root)
    assert npu_build.clean(root, yes=True) == [root / ".env"]
