import platform
import subprocess
from pathlib import Path

import pytest

from helpers import TRAIN, python
from hotforge.core import HotforgeError
from hotforge.pgo import toolchains
from hotforge.pgo.profiles import bundle
from hotforge.pgo.toolchains.base import Profiling

KILLED_WORKER = """
if not os.fork():
    tiny.left(1000)
    os.kill(os.getpid(), 9)
os.wait()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("train", "message"),
    [
        (
            "echo oh dear >&2; exit 4",
            r"(?s)training on the plain build failed with exit status 4.*oh dear",
        ),
        ("true", "did not load hotforge's build"),
        ("TINY_PURE=1 " + TRAIN, "did not load hotforge's build"),
        (python("pass"), "imported the extension and called nothing"),
        (f"{python('pass')}; {python('pass')}", "imported the extension and called nothing"),
        (python("tiny.left(1000); os._exit(0)"), "without saving its counts"),
        (python(KILLED_WORKER), "without saving its counts"),
    ],
    ids=["fails", "no python", "fallback", "import", "two imports", "os._exit", "killed worker"],
)
def test_useless_training_gives_no_wheel(build, compiler, train, message):
    with pytest.raises(HotforgeError, match=message) as caught:
        build(train=train, compiler=compiler)
    assert caught.value.exit_status == 1
    assert not Path("dist").exists()


@pytest.mark.slow
def test_training_that_hangs_times_out(build):
    with pytest.raises(
        HotforgeError, match=r"(?s)training on the plain build timed out.*--timeout"
    ):
        build(train="sleep 600", timeout=0.3)
    assert not Path("dist").exists()


def test_counts_lost_by_one_process_among_several_are_reported(build):
    (note,) = build(train=[TRAIN, python(KILLED_WORKER)]).notes
    assert note.startswith("1 training processes lost their counts")


WORKERS = {
    "threads": """
from concurrent.futures import ThreadPoolExecutor
list(ThreadPoolExecutor(4).map(tiny.left, [300000] * 4))
""",
    "fork": """
for _ in range(4):
    if not os.fork():
        tiny.left(300000)
        os._exit(0)
    os.wait()
""",
    "pool": """
import multiprocessing
with multiprocessing.get_context("fork").Pool(3) as pool:
    pool.map(tiny.left, [300000] * 4)
""",
    "spawned pool": """
import multiprocessing
with multiprocessing.get_context("spawn").Pool(2) as pool:
    pool.map(tiny.left, [300000] * 4)
""",
}


@pytest.mark.parametrize("workers", WORKERS)
def test_every_call_in_threads_and_workers_is_counted_once(build, compiler, workers):
    result = build(compiler=compiler, train=python(f"tiny.left(77){WORKERS[workers]}"))
    Path("profile").mkdir()
    for name, data in bundle.read(result.profile).profile.items():
        Path("profile", name).write_bytes(data)
    assert 1_200_077 in toolchains.find(compiler).profiles.counts(Path("profile")).values()
    assert not result.notes


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 assembly")
def test_counters_are_updated_atomically(compiler):
    """Threads lose counts only now and then, so the test above cannot be relied on to show it."""
    toolchain = toolchains.find(compiler)
    Path("one.c").write_text("int one(int x) { return x + 1; }")
    command = [
        toolchain.compiler.cc,
        "-O2",
        *toolchain.profile_flags(Profiling()),
        "-S",
        "-o-",
        "one.c",
    ]
    assert "\tlock" in subprocess.check_output(command, text=True)
