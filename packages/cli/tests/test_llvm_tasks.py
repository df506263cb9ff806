import json
import shutil
from pathlib import Path

import pytest

import helpers
import histories


def test_checkout_and_rev(hotforge):
    commits = histories.upstream()
    wanted = ("--remote", "upstream", "--ref", "chromeos/llvm-r102-1", "--dest", "tree")
    assert (
        json.loads(hotforge("llvm.checkout", *wanted, "--json").stdout)["commit"]
        == commits["patched"]
    )
    asking = ("llvm.rev", "--repo", "tree", "--base", f"{commits[100]}=100")
    assert hotforge(*asking).stdout == "r102\n"
    assert hotforge(*asking, "--rev", "r104").stdout == f"{commits[104]}\n"
    for question in ((), ("--rev", "r102")):
        assert json.loads(hotforge(*asking, *question, "--json").stdout)["revision"] == 102
    assert "is not a ref" in hotforge(*asking, "--ref=--all", status=2).stderr


def test_chromeos_prints_every_command_in_a_dry_run(hotforge):
    Path("upstream").mkdir()
    helpers.git("upstream", "init", "--initial-branch=main")
    histories.commit("upstream", "Old\n\nllvm-svn: 42")
    helpers.git(".", "clone", "--origin=cros", "upstream", "src/third_party/llvm-project")
    Path(".repo").mkdir()
    conf = "src/third_party/chromiumos-overlay/chromeos/binhost/host/sdk_version.conf"
    helpers.script(conf, 'BOOTSTRAP_FROZEN_VERSION="1.2"')
    lines = hotforge("pgo.chromeos", "--branch", "main", "--dry-run").stdout.splitlines()
    assert [line.split()[0] for line in lines] == [
        "cd",
        "cros_sdk",
        "git",
        "cros_sdk",
        "cros_sdk",
        "xz",
        "gsutil.py",
    ]
    assert (
        "--chroot=llvm-next-pgo-chroot --out-dir=llvm-next-pgo-chroot_out --sdk-version=1.2"
        in lines[1]
    )
    assert lines[-1].endswith("/llvm-profdata-r42.xz")
    assert not json.loads(
        hotforge("pgo.chromeos", "--branch", "main", "--dry-run", "--json").stdout
    )["uploaded"]


@pytest.mark.slow
@pytest.mark.usefixtures("_any_speed")
def test_pgo_llvm_and_then_inspect_and_publish(hotforge):
    if not shutil.which("ninja") or not shutil.which("cmake"):
        helpers.lacking("cmake and ninja")
    shutil.copytree(helpers.PROJECTS / "llvm", "tree")
    args = ("pgo.llvm", "--source", "tree", "--revision", "r7", "--budget", "0.001")
    assert hotforge(*args, "--dry-run").stdout.count("-DLLVM_PARALLEL_LINK_JOBS=") == 3
    profile = json.loads(hotforge(*args, "--json").stdout)["profile"]
    assert (
        "overlap: 100.0%"
        in hotforge("pgo.inspect", "--profile", profile, "--against", profile).stdout
    )
    assert "give --upload" in hotforge("pgo.publish", "--profile", profile, "--to", "store").stdout
    assert json.loads(hotforge("pgo.inspect", "--profile", profile, "--json").stdout)["hottest"]
    assert json.loads(
        hotforge("pgo.publish", "--profile", profile, "--to", "store", "--json").stdout
    )["url"]
    assert json.loads(hotforge(*args, "--dry-run", "--json").stdout)["revision"] == "r7"
    published = hotforge("pgo.publish", "--profile", profile, "--to", "store", "--upload").stdout
    assert json.loads(Path(f"{published.strip()}.json").read_text())["revision"] == "r7"
