import os
from pathlib import Path

import helpers
from hotforge.core import cache
from hotforge.pgo.sources import listing, location, snapshot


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


def test_a_copy_holds_source_and_nothing_that_leads_back_to_the_original():
    names = ["a.c", "build/make.py", "build/lib.linux/a.so", "env/pyvenv.cfg", "setup.py"]
    for name in (*(f"p/{name}" for name in names), "shared/b.h"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)
    for name, target in (("inner", "a.c"), ("outer", "../shared"), ("loop", ".."), ("gone", "/no")):
        Path("p", name).symlink_to(target)
    listed = [*listing.source_files(Path("p"))]
    assert listed == ["a.c", "build/make.py", "inner", "outer/b.h", "setup.py"]
    take()
    assert Path("copy/inner").is_symlink()
    assert not Path("copy/outer").is_symlink()


def test_of_the_output_folder_only_what_hotforge_writes_is_left_out():
    for name in ("mine.c", "a.whl", "a.hfprofile", "a.report.html", "a/.hotforge-tree", "a/x.h"):
        helpers.script(f"p/out/{name}", "")
    assert [path.name for path in take().tree.rglob("*.*")] == ["mine.c"]


def test_the_digest_is_of_the_bytes_that_were_copied(monkeypatch):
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
    assert after.digest != before.digest


def test_git_answers_in_a_snapshot():
    helpers.script("p/a.c", "")
    helpers.commit_all("p")
    helpers.git("p", "tag", "v7")
    assert helpers.output("git", "describe", "--tags", "--dirty", cwd=take().tree) == "v7"
