import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import helpers
import histories
from hotforge.core import HotforgeError, UsageError, housekeeping
from hotforge.pgo import llvm
from hotforge.pgo.llvm import checkouts, revisions

BRANCH = "chromeos/llvm-r102-1"


@pytest.fixture
def commits(monkeypatch):
    commits = histories.upstream()
    monkeypatch.setattr(revisions, "KNOWN", {commits[100]: 100, commits[103]: 103})
    return commits


def clone(*options):
    helpers.git(".", "clone", *options, Path("upstream").resolve().as_uri(), "clone")
    return "clone"


@pytest.mark.parametrize("options", [[], ["--filter=blob:none"]])
def test_numbers_and_commits_map_to_each_other(commits, options):
    repo = clone(*options)
    for number in (90, 95, 100, 101, 102, 103, 104):
        assert llvm.revision_of(repo, commits[number]) == number
        assert llvm.commit_of(repo, f"r{number}") == commits[number]
    assert llvm.revision_of(repo, f"origin/{BRANCH}") == 102
    assert llvm.revision_of(repo, "origin/side") == 101
    histories.commit(repo, "Not pushed")
    assert llvm.revision_of(repo) == 104


def test_another_base(commits):
    assert llvm.revision_of("upstream", base=f"{commits[101]}=5000") == 5003
    assert llvm.commit_of("upstream", 5001, base=f"{commits[101]}=5000") == commits[102]


@pytest.mark.parametrize("number", [7, 93, 105])
def test_a_number_that_no_commit_has(commits, number):
    with pytest.raises(HotforgeError, match=f"r{number}"):
        llvm.commit_of("upstream", number)


def test_a_shallow_clone_is_right_or_says_what_to_fetch(commits):
    repo = clone("--depth=2")
    assert llvm.revision_of(repo) == 104
    with pytest.raises(HotforgeError, match="--unshallow"):
        llvm.commit_of(repo, 101)
    shutil.rmtree(repo)
    helpers.git("upstream", "reset", "--hard", commits[101])
    with pytest.raises(HotforgeError, match="--unshallow"):
        llvm.revision_of(clone("--depth=1"))


def test_no_shared_history_and_refs_that_look_like_options(commits):
    helpers.git("upstream", "checkout", "--orphan", "stranger")
    histories.commit("upstream", "Alone\n\nllvm-svn: 3")
    with pytest.raises(HotforgeError, match="shares no history"):
        llvm.revision_of("upstream")
    for call in (
        lambda ref: llvm.revision_of("upstream", ref),
        lambda ref: llvm.checkout(ref, "tree"),
    ):
        with pytest.raises(UsageError, match="is not a ref"):
            call("--output=x")


@pytest.mark.parametrize("partial", [False, True])
def test_checkouts_share_one_mirror_that_follows_the_remote(commits, own_cache, partial):
    def checkout(ref, dest):
        return llvm.checkout(ref, dest, remote=Path("upstream").resolve().as_uri(), partial=partial)

    with ThreadPoolExecutor(2) as pool:
        found = [*pool.map(checkout, [BRANCH, "r101"], ["one tree", "two"])]
    assert found == [commits["patched"], commits[101]]
    assert (Path("one tree/patch").exists(), len([*own_cache.glob("*/mirrors/*")])) == (True, 1)
    helpers.git("two", "checkout", "-b", "mine")
    newest = histories.commit("upstream", "105")
    assert checkout("main", "one tree") == newest
    assert (Path("one tree/patch").exists(), Path("one tree/file").read_text()) == (False, "105")
    Path("upstream").rename("gone")
    housekeeping.prune(max_age=-1, keep=checkouts.holds_work)
    assert checkout("main", "three") == newest
    assert checkout("mine", "three") == commits[101]


@pytest.mark.parametrize(
    "change",
    [
        lambda: Path("tree/file").write_text("mine"),
        lambda: Path("tree/new").write_text("mine"),
        lambda: histories.commit("tree", "mine"),
    ],
)
def test_local_changes_go_only_with_clean(commits, change):
    llvm.checkout("main", "tree", remote="upstream")
    change()
    with pytest.raises(UsageError, match="--clean"):
        llvm.checkout(BRANCH, "tree", remote="upstream")
    assert "mine" in {path.read_text() for path in Path("tree").iterdir()}
    llvm.checkout(BRANCH, "tree", remote="upstream", clean=True, offline=True)
    assert "mine" not in {path.read_text() for path in Path("tree").iterdir()}


def test_a_folder_that_is_not_its_checkout_is_left_alone(commits):
    with pytest.raises(UsageError, match="left alone"):
        llvm.checkout("main", clone(), remote="upstream", clean=True)
