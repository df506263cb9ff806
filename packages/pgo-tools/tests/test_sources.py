import gzip
import io
import os
import random
import tarfile
import zipfile
from pathlib import Path

import pytest

from hotforge.core import HotforgeError, UsageError
from hotforge.pgo import origin, plan, sdist, tree


def tar(*members):
    with tarfile.open("p.tar.gz", "w:gz") as archive:
        for name, kind, target in members:
            info = tarfile.TarInfo(name)
            info.type, info.linkname = kind, target
            info.size = 4 if kind == tarfile.REGTYPE else 0
            archive.addfile(info, io.BytesIO(b"data"))
    return Path("p.tar.gz")


FILE, LINK, HARD = tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE


@pytest.mark.parametrize(
    "members",
    [
        [("p/../../escaped", FILE, "")],
        [("{here}/escaped", FILE, "")],
        [("p/link", LINK, "../..")],
        [("p/link", LINK, "{here}")],
        [("p/link", LINK, "{here}"), ("p/link/escaped", FILE, "")],
        [("p/link", LINK, "../.."), ("p/link/escaped", LINK, "x")],
        [("p/a", LINK, "b/.."), ("p/b", LINK, "..")],
        [("p/hard", HARD, "../p.tar.gz")],
        [("p/pipe", tarfile.FIFOTYPE, "")],
    ],
)
def test_an_sdist_that_escapes_is_refused(members, tmp_path):
    members = [(n.format(here=tmp_path), k, t.format(here=tmp_path)) for n, k, t in members]
    with pytest.raises(HotforgeError, match=r"p\.tar\.gz"):
        sdist.unpack(tar(*members), Path("out"))
    assert sorted(os.listdir()) == ["out", "p.tar.gz"]


def test_a_zip_that_escapes_is_refused():
    with zipfile.ZipFile("p.zip", "w") as archive:
        archive.writestr("../escaped", "data")
    with pytest.raises(HotforgeError, match="outside"):
        sdist.unpack(Path("p.zip"), Path("out"))


def test_links_inside_an_sdist_are_kept():
    archive = tar(("p/a", FILE, ""), ("p/d/soft", LINK, "../a"), ("p/hard", HARD, "p/a"))
    root = sdist.unpack(archive, Path("out"))
    assert (root / "d/soft").read_text() == (root / "hard").read_text() == "data"


def test_an_sdist_past_the_size_limit_is_refused_from_its_header():
    info = tarfile.TarInfo("p/huge")
    info.size = sdist.MAX_BYTES + 1
    Path("p.tar.gz").write_bytes(gzip.compress(info.tobuf() + bytes(2048)))
    with pytest.raises(HotforgeError, match="limit of 2 GiB"):
        sdist.unpack(Path("p.tar.gz"), Path("out"))
    assert not os.listdir("out")


def test_an_sdist_with_too_many_files_is_refused(monkeypatch):
    monkeypatch.setattr(sdist, "MAX_MEMBERS", 2)
    with pytest.raises(HotforgeError, match="limit of 2 files"):
        sdist.unpack(tar(*((f"p/{n}", FILE, "") for n in range(3))), Path("out"))


def test_a_damaged_sdist_never_gives_a_traceback():
    whole = tar(*((f"p/{n}", FILE, "") for n in range(9))).read_bytes()
    dice, refused = random.Random(2), 0
    for attempt in range(200):
        data = bytearray(whole)
        data[dice.randrange(len(data))] = dice.randrange(256)
        Path("p.tar.gz").write_bytes(data[: dice.choice([None, dice.randrange(len(data))])])
        try:
            root = sdist.unpack(Path("p.tar.gz"), Path(f"out{attempt}"))
        except HotforgeError:
            refused += 1
        else:
            assert [path.read_text() for path in root.iterdir()] == ["data"] * 9
    assert refused > 100


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ujson == 6.1.0", ("requirement", "ujson==6.1.0")),
        ("https://example.org/p-1.tar.gz", ("requirement", "https://example.org/p-1.tar.gz")),
        ("https://example.org/p.git", ("git", "https://example.org/p.git")),
        ("git+ssh://git@example.org/p@fix/x", ("git", "ssh://git@example.org/p", "fix/x")),
        ("git@example.org:me/p.git@v1", ("git", "git@example.org:me/p.git", "v1")),
        ("p @ git+file:///a/p#subdirectory=py", ("git", "file:///a/p", "", "py")),
    ],
)
def test_kinds_of_source(text, expected):
    assert origin.parse(text) == origin.Origin(*expected)


@pytest.mark.parametrize(
    "text",
    ["", "-x", "./gone", "gone.tar.gz", "git+file:///p@--x", "file:///p#subdirectory=.."],
)
def test_a_wrong_source_is_a_usage_error(text):
    with pytest.raises(UsageError):
        origin.parse(text)


def test_a_folder_without_a_build_system_is_a_usage_error():
    with pytest.raises(UsageError, match="--build"):
        plan.make(plan.Request(source=".", train="x"))


def test_a_password_in_a_url_is_not_shown():
    assert str(origin.parse("https://me:secret@example.org/p")) == "git https://example.org/p"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("numpy>=1,<3", ["numpy<3,>=1"]),
        ("a[x,y], b==1 c", ["a[x,y]", "b==1", "c"]),
        ('a; python_version > "3"', ['a; python_version > "3"']),
    ],
)
def test_ways_to_write_requirements(tiny, text, expected):
    (made,) = plan.make(plan.Request(source=tiny, train="x", requires=text))
    assert made.requires == (*expected,)


def test_a_copy_holds_source_and_nothing_that_leads_back_to_the_original():
    names = ["a.c", "build/make.py", "build/lib.linux/a.so", "env/pyvenv.cfg", "x/a.abi3.so"]
    for name in (*(f"p/{name}" for name in names), "shared/b.h"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)
    for name, target in (("inner", "a.c"), ("outer", "../shared"), ("loop", ".."), ("gone", "/no")):
        Path("p", name).symlink_to(target)
    listed = tree.listing(Path("p"))
    assert listed == ["a.c", "build/make.py", "inner", "outer/b.h"]
    tree.copy(Path("p"), listed, Path("copy"))
    assert Path("copy/inner").is_symlink()
    assert not Path("copy/outer").is_symlink()
