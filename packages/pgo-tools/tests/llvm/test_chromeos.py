import lzma
import os
from pathlib import Path

import pytest

import helpers
import histories
from hotforge import probes
from hotforge.core import HotforgeError, UsageError
from hotforge.pgo.llvm import chromeos, revisions

pytestmark = [pytest.mark.slow, pytest.mark.requires("clang")]
SDK = "--chroot=C --out-dir=O --sdk-version=2024.01.02 --"
UTILS = "/mnt/host/source/src/third_party/toolchain-utils"
LINE = 'BOOTSTRAP_FROZEN_VERSION="2024.01.02"\n'
LLVM = Path("tree/src/third_party/llvm-project")
CONF = Path("tree/src/third_party/chromiumos-overlay/chromeos/binhost/host/sdk_version.conf")


@pytest.fixture(autouse=True)
def _tree(monkeypatch):
    monkeypatch.setattr(revisions, "KNOWN", {histories.upstream()[100]: 100})
    for folder in (Path("tree/.repo"), CONF.parent):
        folder.mkdir(parents=True)
    CONF.write_bytes(f'\ufeff{LINE}# {LINE}SDK_LATEST_VERSION="9"\n'.replace("\n", "\r\n").encode())
    helpers.git(
        ".", "clone", "--origin=cros", "--single-branch", Path("upstream").resolve().as_uri(), LLVM
    )
    monkeypatch.setenv("PATH", f"{Path(__file__).with_name('stand_ins')}:{os.environ['PATH']}")
    monkeypatch.setenv("CALLS", str(Path("calls").resolve()))
    clang = probes.probe("clang").value
    monkeypatch.setenv("CLANG", clang.path)
    monkeypatch.setenv("PROFDATA", clang.profdata)


def run(**changes):
    options = {"branch": "chromeos/llvm-r102-1", "tree": "tree/src", "chroot": "C", "out_dir": "O"}
    options |= {"clean_llvm": False, "output": None, "suffix": "", "upload": True}
    chromeos.execute(chromeos.make_plan(**options | changes))


def test_the_commands_are_the_originals_and_a_second_run_works(caplog):
    caplog.set_level("INFO")
    run(upload=False)
    Path("calls").unlink()
    run(suffix="v2", output="copy")
    profile = Path("tree/O/tmp/llvm-next-pgo-profile.prof").resolve()
    assert Path("calls").read_text().splitlines() == [
        f"cros_sdk --replace {SDK} true",
        f"cros_sdk {SDK} {UTILS}/llvm_tools/workon_llvm.sh -",
        f"cros_sdk {SDK} {UTILS}/py/bin/pgo_tools/generate_pgo_profile.py --output=/tmp/llvm-next-pgo-profile.prof",
        f"gsutil.py cp -n -a public-read {profile}.xz gs://chromeos-localmirror/distfiles/llvm-profdata-r102-v2.xz",
    ]
    assert (
        lzma.decompress(Path(f"{profile}.xz").read_bytes())
        == profile.read_bytes()
        == Path("copy").read_bytes()
    )
    assert "the chroot is left at" in caplog.text


@pytest.mark.parametrize(
    "spoil",
    [
        ': > "$profile"',
        'rm "$profile"',
        'truncate -s 90 "$profile"',
        ': > empty; "$PROFDATA" merge -o "$profile" empty',
    ],
)
def test_a_bad_profile_is_not_published(monkeypatch, caplog, spoil):
    caplog.set_level("INFO")
    monkeypatch.setenv("SPOIL", spoil)
    with pytest.raises(HotforgeError, match="nothing was published"):
        run()
    assert "gsutil" not in Path("calls").read_text()
    assert "the chroot is left at" in caplog.text


@pytest.mark.parametrize(
    ("prepare", "changes", "message"),
    [
        (lambda: CONF.write_text(LINE * 2), {}, "has 2"),
        (lambda: CONF.write_text(""), {}, "has 0"),
        (lambda: (LLVM / "file").write_text("mine"), {}, "--clean-llvm"),
        (lambda: Path("marker").touch(), {}, "inside a ChromiumOS chroot"),
        (None, {"branch": "nowhere"}, "no branch"),
        (None, {"tree": "upstream"}, ".repo"),
        (None, {"out_dir": "src"}, "part of the tree"),
        (None, {"output": "nowhere/copy"}, "--output"),
        (None, {"suffix": "a/b"}, "--profile-suffix"),
    ],
)
def test_all_is_checked_before_the_chroot_is_replaced(monkeypatch, prepare, changes, message):
    monkeypatch.setattr(chromeos, "CHROOT_MARKER", Path("marker"))
    if prepare:
        prepare()
    with pytest.raises(UsageError, match=message):
        run(**changes)
    assert not Path("calls").exists()


def test_clean_llvm_discards_changes():
    (LLVM / "file").write_text("mine")
    run(clean_llvm=True)
    assert (LLVM / "file").read_text() != "mine"


@pytest.mark.parametrize("path", ["/tmpx/a", "/var/tmp/a", "/tmp/../etc/a", "tmp/a"])
def test_only_the_chroots_tmp_can_be_seen(path):
    with pytest.raises(UsageError, match="cannot be seen"):
        chromeos.path_outside_chroot(Path(), "O", path)
