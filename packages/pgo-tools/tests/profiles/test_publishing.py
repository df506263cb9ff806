import json
import lzma
import socket
from pathlib import Path

import pytest
from fsspec.implementations.local import LocalFileSystem

from helpers import python
from hotforge import pgo
from hotforge.core import HotforgeError, UsageError


@pytest.fixture(params=["folder", "fsspec", "gs"])
def destination(request, monkeypatch):
    if request.param == "folder":
        yield "my profiles/new"
        return
    if request.param == "fsspec":
        yield f"local://{Path.cwd()}/my profiles/new"
        return
    emulator = pytest.importorskip("gcp_storage_emulator.server")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
    server = emulator.create_server("127.0.0.1", port, in_memory=True, default_bucket="bucket")
    server.start()
    yield "gs://bucket/profiles"
    server.stop()


@pytest.mark.slow
def test_a_bundle_is_published_once_and_builds_from_its_url(build, destination):
    first = build()
    planned = pgo.publish(first.profile, destination)
    assert (planned.state, [*Path().rglob("*.xz")]) == ("planned", [])
    states = [pgo.publish(first.profile, destination, upload=True).state for _ in range(2)]
    assert (states, planned.manifest["compiler"]) == (["published", "present"], first.compiler)
    assert lzma.decompress(Path(f"{first.profile}.xz").read_bytes()) == first.profile.read_bytes()
    other = build(train=python("tiny.right(500)"))
    with pytest.raises(HotforgeError, match="other content"):
        pgo.publish(other.profile, destination, upload=True)
    check = python("assert tiny.cold_one() == 'right'")
    assert build(train=(), profile=planned.url, check=check).artifact


@pytest.mark.slow
def test_a_published_profile_that_was_changed_is_refused(build):
    published = pgo.publish(build().profile, "store", upload=True)
    manifest = Path(published.manifest_url)
    manifest.write_text(json.dumps(published.manifest | {"sha256": "0" * 64}))
    with pytest.raises(HotforgeError, match="does not match the checksum"):
        build(profile=Path(published.url).as_uri())
    manifest.unlink()
    with pytest.raises(UsageError, match="no manifest"):
        build(profile=published.url)


@pytest.mark.slow
def test_the_hottest_functions_and_the_overlap(build, compiler):
    left, longer, right = (
        build(compiler=compiler, train=python(f"tiny.{call}"), out=call).profile
        for call in ("left(1000)", "left(9000)", "right(1000)")
    )
    found = pgo.inspect(left, longer, top=2)
    assert {each.name for each in found.hottest} == {"left", "left_step"}
    assert found.overlap > 0.99
    assert pgo.inspect(left, right).overlap < 0.01


def test_an_upload_that_breaks_off_leaves_nothing_in_the_way(monkeypatch):
    def break_off(self, path, data, **_):
        Path(path).write_bytes(data[:10])
        raise ConnectionResetError

    Path("profile").write_text("counts")
    destination = f"local://{Path.cwd()}/store"
    with monkeypatch.context() as patch:
        patch.setattr(LocalFileSystem, "pipe_file", break_off)
        with pytest.raises(HotforgeError, match="cannot use local"):
            pgo.publish("profile", destination, upload=True)
    assert [*Path("store").iterdir()] == []
    assert pgo.publish("profile", destination, upload=True).state == "published"


def test_what_is_no_profile_is_refused():
    Path("junk.profdata").write_text("junk" * 20)
    with pytest.raises(UsageError, match="not a profile"):
        pgo.inspect("junk.profdata")
    with pytest.raises(HotforgeError, match="no readable LLVM profile"):
        pgo.publish("junk.profdata", "store", upload=True)
