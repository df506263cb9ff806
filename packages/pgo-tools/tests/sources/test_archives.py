import gzip
import io
import os
import random
import tarfile
import zipfile
from pathlib import Path

import pytest

from hotforge.core import HotforgeError
from hotforge.pgo.sources import archives


def tar(*members):
    with tarfile.open("p.tar.gz", "w:gz") as archive:
        for name, kind, target in members:
            info = tarfile.TarInfo(name)
            info.type, info.linkname = kind, target
            info.size = 4 if kind == tarfile.REGTYPE else 0
            archive.addfile(info, io.BytesIO(b"data"))
    return Path("p.tar.gz")


FILE, LINK, HARD = tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE
# A Python that has ALLOW_MISSING shortens the first link to ".", so that nothing escapes.
LATE_ESCAPES = (
    [] if hasattr(os.path, "ALLOW_MISSING") else [[("p/a", LINK, "b/.."), ("p/b", LINK, "..")]]
)


@pytest.mark.parametrize(
    "members",
    [
        [("p/../../escaped", FILE, "")],
        [("{here}/escaped", FILE, "")],
        [("p/link", LINK, "../..")],
        [("p/link", LINK, "{here}")],
        [("p/link", LINK, "{here}"), ("p/link/escaped", FILE, "")],
        [("p/link", LINK, "../.."), ("p/link/escaped", LINK, "x")],
        *LATE_ESCAPES,
        [("p/hard", HARD, "../p.tar.gz")],
        [("p/pipe", tarfile.FIFOTYPE, "")],
    ],
)
def test_an_sdist_that_escapes_is_refused(members, tmp_path):
    members = [(n.format(here=tmp_path), k, t.format(here=tmp_path)) for n, k, t in members]
    with pytest.raises(HotforgeError, match=r"p\.tar\.gz"):
        archives.unpack(tar(*members), Path("out"))
    assert sorted(os.listdir()) == ["out", "p.tar.gz"]


def test_a_zip_that_escapes_is_refused():
    with zipfile.ZipFile("p.zip", "w") as archive:
        archive.writestr("../escaped", "data")
    with pytest.raises(HotforgeError, match="outside"):
        archives.unpack(Path("p.zip"), Path("out"))


def test_links_inside_an_sdist_are_kept():
    archive = tar(("p/a", FILE, ""), ("p/d/soft", LINK, "../a"), ("p/hard", HARD, "p/a"))
    root = archives.unpack(archive, Path("out"))
    assert (root / "d/soft").read_text() == (root / "hard").read_text() == "data"


def test_an_sdist_past_the_size_limit_is_refused_from_its_header():
    info = tarfile.TarInfo("p/huge")
    info.size = archives.MAX_BYTES + 1
    Path("p.tar.gz").write_bytes(gzip.compress(info.tobuf() + bytes(2048)))
    with pytest.raises(HotforgeError, match="limit of 2 GiB"):
        archives.unpack(Path("p.tar.gz"), Path("out"))
    assert not os.listdir("out")


def test_an_sdist_with_too_many_files_is_refused(monkeypatch):
    monkeypatch.setattr(archives, "MAX_MEMBERS", 2)
    with pytest.raises(HotforgeError, match="limit of 2 files"):
        archives.unpack(tar(*((f"p/{n}", FILE, "") for n in range(3))), Path("out"))


def test_a_damaged_sdist_never_gives_a_traceback():
    whole = tar(*((f"p/{n}", FILE, "") for n in range(9))).read_bytes()
    dice, refused = random.Random(2), 0
    for attempt in range(200):
        data = bytearray(whole)
        data[dice.randrange(len(data))] = dice.randrange(256)
        Path("p.tar.gz").write_bytes(data[: dice.choice([None, dice.randrange(len(data))])])
        try:
            root = archives.unpack(Path("p.tar.gz"), Path(f"out{attempt}"))
        except HotforgeError:
            refused += 1
        else:
            assert [path.read_text() for path in root.iterdir()] == ["data"] * 9
    assert refused > 100
