import errno
import fcntl
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import nodes
from helpers import eventually
from hotforge.core import MissingError, cache, housekeeping, places

pytestmark = pytest.mark.usefixtures("own_cache")

FILL = """
import os, sys, time
from hotforge.core import cache
def fill(folder):
    open("fills", "a").write("x")
    (folder / "first").touch()
    time.sleep(0.2)
    if sys.argv[1:]:
        os.kill(os.getpid(), 9)
    (folder / "second").touch()
with cache.opened() as store:
    assert len(os.listdir(store.entry("thing", "key", fill))) == 2
"""
WAIT_FOR_ALL = "while len(open('fills').read()) < 3: time.sleep(0.01)"


def add(name, size=1000, days_old=0):
    with cache.opened() as store:
        entry = store.entry("thing", name, lambda f: (f / "data").write_bytes(bytes(size)))
    os.utime(entry, (0, entry.stat().st_mtime - days_old * 86400))
    return entry


@pytest.mark.parametrize("start", ["", nodes.WITHOUT_FLOCK, nodes.OWN_NODE])
def test_processes_at_once_fill_an_entry_once(start):
    processes = [subprocess.Popen([sys.executable, "-c", start + FILL]) for _ in range(6)]
    assert [process.wait() for process in processes] == [0] * 6
    assert Path("fills").read_text() == "x"


def test_where_no_lock_works_the_loser_uses_the_winners_entry():
    script = nodes.WITHOUT_LOCKS + FILL.replace("time.sleep(0.2)", WAIT_FOR_ALL)
    processes = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0] * 3
    assert [item.kind for item in housekeeping.contents()] == ["thing"]


def test_a_killed_filler_leaves_no_entry_and_prune_takes_its_remains():
    assert subprocess.call([sys.executable, "-c", FILL, "die"]) == -9
    assert subprocess.call([sys.executable, "-c", FILL]) == 0
    assert [item.kind for item in housekeeping.prune(max_age=86400)] == ["tmp"]


def test_the_cache_is_private_and_follows_xdg(monkeypatch, tmp_path):
    monkeypatch.delenv("HOTFORGE_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert add("a").is_relative_to(tmp_path / "hotforge")
    assert os.stat(places.cache_root()).st_mode & 0o777 == 0o700


def test_prune_goes_by_age_then_size_and_spares_what_is_not_its_own(own_cache):
    entries = [add(name, days_old=age) for name, age in (("a", 40), ("b", 2), ("c", 1))]
    (own_cache / "mine").mkdir()
    (own_cache / "mine/notes").write_text("keep")
    (entries[0] / "link").symlink_to(own_cache / "mine")
    os.utime(entries[0], (0, 0))
    assert len(housekeeping.prune(max_age=0, dry_run=True)) == 3
    assert len(housekeeping.prune(max_age=30 * 86400, max_size=1500)) == 2
    assert [entry.exists() for entry in entries] == [False, False, True]
    assert (own_cache / "mine/notes").read_text() == "keep"


def test_prune_waits_for_runs_that_use_the_cache(caplog):
    caplog.set_level("INFO")
    entry = add("a", days_old=1)
    pruner = threading.Thread(target=housekeeping.prune, kwargs={"max_age": 0})
    with cache.opened():
        pruner.start()
        eventually(lambda: "waiting for runs" in caplog.text)
        assert entry.exists()
    pruner.join()
    assert not entry.exists()


def test_an_unusable_cache_names_the_variable(own_cache):
    own_cache.touch()
    with pytest.raises(MissingError, match="HOTFORGE_CACHE_DIR"):
        add("a")


def test_a_file_system_without_locks_is_explained(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "fcntl", refuse)
    with pytest.raises(MissingError, match="has no file locks"):
        add("a")


def test_a_scratch_folder_is_private_and_its_name_cannot_spell_a_compiler():
    with cache.opened() as store:
        folders = [store.lasting_scratch() for _ in range(20)]
        for folder in folders:
            assert set(folder.name.removeprefix(store.scratch_prefix)) <= set("0123456789abcdef")
            assert folder.stat().st_mode & 0o777 == 0o700
    assert len(set(folders)) == 20


def test_scratch_folders_avoid_a_cache_whose_path_spells_a_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("HOTFORGE_CACHE_DIR", str(tmp_path / "riccardo"))
    with cache.opened() as store, store.scratch() as folder:
        assert "icc" not in str(folder)


@pytest.mark.parametrize("kind", ["scratch", "scratch_for_any_user"])
def test_one_pattern_covers_what_differs_among_the_scratch_folders_of_runs(kind):
    masked = set()
    for name in ("one", "another"):
        with cache.opened() as store, store.for_run(name) as own:
            with getattr(own, kind)() as folder:
                masked.add(cache.RUN_SCRATCH_NAME.sub("", str(folder)))
            assert not folder.exists()
    assert len(masked) == 1
