import os
import random
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import nodes
from helpers import eventually
from hotforge.core import filesystems, locks

HOLD = """
import logging, sys, time
from pathlib import Path
from hotforge.core import locks
logging.basicConfig(level="INFO", stream=sys.stdout, format="%(message)s")
with getattr(locks, sys.argv[1])(Path("lock"), "the other"):
    print("held", flush=True)
    sys.stdin.read()
"""


def hold(start, kind):
    command = [sys.executable, "-c", start + HOLD, kind]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


@pytest.mark.slow
@pytest.mark.parametrize("start", [nodes.WITHOUT_FLOCK, nodes.OWN_NODE], ids=["gpfs", "lustre"])
@pytest.mark.parametrize(
    "kinds", [("exclusive", "exclusive"), ("exclusive", "shared"), ("shared", "exclusive")]
)
def test_another_node_waits_until_the_holder_is_killed(start, kinds):
    with hold(start, kinds[0]) as first:
        assert first.stdout.readline() == "held\n"
        with hold(start, kinds[1]) as second:
            assert second.stdout.readline() == "waiting for the other\n"
            first.kill()
            assert second.stdout.readline() == "held\n"


def test_a_waiting_node_does_not_keep_more_sharers_out():
    with hold(nodes.OWN_NODE, "shared") as first:
        assert first.stdout.readline() == "held\n"
        with hold(nodes.OWN_NODE, "exclusive") as waiting:
            assert waiting.stdout.readline() == "waiting for the other\n"
            with hold(nodes.OWN_NODE, "shared") as second:
                assert second.communicate()[0].endswith("held\n")
            first.stdin.close()
            assert waiting.stdout.readline() == "held\n"


def test_a_lock_keeps_out_threads_and_outlasts_another_descriptor(caplog):
    caplog.set_level("INFO")

    def enter():
        with locks.exclusive(Path("lock"), "the other"):
            Path("entered").touch()

    thread = threading.Thread(target=enter)
    with locks.exclusive(Path("lock"), ""):
        os.close(os.open("lock", os.O_RDWR))
        thread.start()
        eventually(lambda: "waiting for the other" in caplog.text)
        assert not Path("entered").exists()
    thread.join()
    assert Path("entered").exists()


@pytest.mark.parametrize(
    ("mount", "is_network", "needs_leases"),
    [
        ("ext4 /dev/vda rw", False, False),
        ("nfs4 a:/b rw,local_lock=none", True, False),
        ("nfs a:/b rw,nolock,local_lock=all", True, True),
        ("gpfs home rw", True, False),
        ("lustre a@tcp:/b rw,flock,lazystatfs", True, False),
        ("lustre a@tcp:/b rw,localflock", True, True),
        ("beegfs beegfs_nodev rw,cfgFile=/etc/b.conf", True, True),
        ("fuse.sshfs a:b rw", True, True),
    ],
)
def test_which_file_systems_need_leases(mount, is_network, needs_leases):
    found = filesystems.find(f"1 0 0:1 / /home rw shared:1 - {mount}\n", "/home/me")
    assert (found.is_network, found.needs_leases) == (is_network, needs_leases)


def test_the_deepest_and_latest_mount_holds_a_path():
    rng, names = random.Random(1), ["a", "ab", "my disk", "東", "x - y", "back\\slash"]
    for _ in range(300):
        folders = [Path("/", *rng.choices(names, k=rng.randrange(3))) for _ in range(8)]
        path = Path("/", *rng.choices(names, k=3))
        escaped = (str(each).replace("\\", r"\134").replace(" ", r"\040") for each in folders)
        text = "".join(f"1 0 0:1 / {each} rw - {n} none rw\n" for n, each in enumerate(escaped))
        above = [(len(f.parts), str(n)) for n, f in enumerate(folders) if path.is_relative_to(f)]
        assert filesystems.find(text, str(path)).kind == max(above, default=(0, "unknown"))[1]
