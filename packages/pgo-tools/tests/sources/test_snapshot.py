import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

import helpers
from hotforge.core import cache
from hotforge.pgo.sources import listing, location, snapshot, working_copies


def take(name="copy"):
    Path(name).mkdir()
    with cache.opened() as store:
        return snapshot.take(
            Path("p").resolve(),
            location.parse("p"),
            Path(name).resolve(),
            store,
            Path("p/out").resolve(),
        )


def state(top):
    return {
        path.relative_to(top): os.readlink(path)
        if path.is_symlink()
        else path.is_dir() or (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns)
        for path in top.rglob("*")
    }


def test_a_copy_holds_source_and_nothing_that_leads_back_to_the_original():
    names = ["a.c", "build/make.py", "build/lib.linux/a.so", "env/pyvenv.cfg", "x/a.abi3.so"]
    for name in (*(f"p/{name}" for name in names), "shared/b.h"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)
    for name, target in (("inner", "a.c"), ("outer", "../shared"), ("loop", ".."), ("gone", "/no")):
        Path("p", name).symlink_to(target)
    listed = [*listing.source_files(Path("p"))]
    assert listed == ["a.c", "build/make.py", "inner", "outer/b.h"]
    take()
    assert Path("copy/inner").is_symlink()
    assert not Path("copy/outer").is_symlink()


def test_of_the_output_folder_only_what_hotforge_writes_is_left_out():
    for name in ("mine.c", "a.whl", "a.hfprofile", "a.report.html", "a/.hotforge-tree", "a/x.h"):
        helpers.script(f"p/out/{name}", "")
    assert [path.name for path in take().tree.rglob("*.*")] == ["mine.c"]


def test_the_key_is_of_the_bytes_that_were_copied(monkeypatch):
    path = helpers.script("p/a.c", "one")
    before, real = take("first"), snapshot._copy

    def save_meanwhile(original, copy):
        times = path.stat().st_mtime_ns
        helpers.edit(path, "one", "two")
        os.utime(path, ns=(times, times))
        return real(original, copy)

    monkeypatch.setattr(snapshot, "_copy", save_meanwhile)
    after = take("second")
    assert "two" in (after.tree / "a.c").read_text()
    assert after.key != before.key


def test_git_answers_in_a_snapshot_and_a_new_tag_changes_its_key():
    helpers.script("p/a.c", "")
    helpers.commit_all("p")
    before = take("first")
    helpers.git("p", "tag", "v7")
    after = take("second")
    assert subprocess.check_output(["git", "describe", "--tags"], cwd=after.tree) == b"v7\n"
    assert after.key != before.key


@pytest.mark.parametrize("seed", range(5))
def test_a_used_working_copy_is_restored_whatever_the_build_did(seed):
    for name in ("a.c", "b", "d/a.c", "d/e/f", "g/a.c"):
        helpers.script(f"p/{name}", name)
    Path("p/link").symlink_to("b")
    source, dice = take(), random.Random(seed)
    (spares := Path("spares")).mkdir()
    changes = ["echo x >> a.c", "cp -p b keep; tr b c < keep > b; touch -r keep b", "chmod 600 a.c", "rm -r d", "mv d t; mv g d; mv t g", "rm b; mkdir b", "ln -sfn a.c link", "mkdir -p new/x; touch new/x/y g/z", "touch d/e/f", "rm -r g; ln -s d g"]  # fmt: skip
    for _ in range(8):
        (root := Path("work")).mkdir()
        with working_copies.working_copy(source, root / "src", spares) as folder:
            assert state(folder) == state(source.tree)
            subprocess.run(
                ["sh", "-c", ";".join(dice.sample(changes, 3))], cwd=folder, capture_output=True
            )
        shutil.rmtree(root)
    assert len(os.listdir(spares)) == 1
