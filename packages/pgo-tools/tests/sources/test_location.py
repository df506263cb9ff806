import pytest

from hotforge import pgo
from hotforge.core import HotforgeError, UsageError
from hotforge.pgo.sources import location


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
    assert location.parse(text) == location.Location(*expected)


@pytest.mark.parametrize(
    "text",
    ["", "-x", "./gone", "gone.tar.gz", "git+file:///p@--x", "file:///p#subdirectory=.."],
)
def test_a_wrong_source_is_a_usage_error(text):
    with pytest.raises(UsageError):
        location.parse(text)


def test_a_password_in_a_url_is_not_shown():
    assert str(location.parse("https://me:secret@example.org/p")) == "git https://example.org/p"


def test_a_failed_clone_keeps_the_password_out_of_the_error_and_the_logs(own_cache, monkeypatch):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")  # So that it fails without a connection.
    with pytest.raises(HotforgeError, match=r"(?s)git clone.*https://example.org/p") as caught:
        pgo.build("https://me:secret@example.org/p", train="true")
    (log,) = own_cache.glob("*/logs/*-git-*")
    assert "secret" not in str(caught.value) + log.read_text()
