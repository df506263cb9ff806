"""`assets/collector.c` in real processes, and the reader of its files."""

import os
import random
import shutil
import subprocess
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

import helpers
from hotforge.core import cache
from hotforge.pgo import cross, toolchains
from hotforge.pgo.profiles import counts_file, functions, gcno
from hotforge.pgo.profiles.bundle import CompilerName
from hotforge.pgo.toolchains import runtime
from hotforge.pgo.toolchains.base import Profiling

pytestmark = [pytest.mark.requires("gcc", "clang"), pytest.mark.slow]
BUILD = counts_file.CountingBuild(
    name='é "100%s" \\',
    source_digest="0" * 64,
    source_date=1,
    compiler=CompilerName("gcc", (12, 2)),
    machine="x86_64",
    python_abi=None,
    build_tools=(),
    options={"level": "own"},
    settings={},
)


@pytest.fixture(scope="module", params=["gcc", "clang", "aarch64"])
def service(request, tmp_path_factory):
    folder, target, name = tmp_path_factory.mktemp("service"), None, request.param
    if name == "aarch64":
        helpers.require_programs("aarch64-linux-gnu-gcc", "qemu-aarch64")
        target, name = cross.of("aarch64-linux-gnu", "qemu-aarch64 -p 65536"), "gcc"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOTFORGE_CACHE_DIR", str(folder / "cache"))
        toolchain = toolchains.find(name, cross=target)
        with cache.opened() as store:
            profiling = Profiling(has_threads=False, collects_for=BUILD.as_line())
            collector = runtime.link_flags(store, toolchain, profiling)
    flags = toolchain.profile_flags(profiling)
    flags += [f"-fprofile-prefix-path={folder}"] * (name == "gcc")
    shutil.copy(Path(__file__).with_name("service.c"), folder)
    helpers.output(toolchain.compiler.cc, *flags, "service.c", *collector, cwd=folder)
    return SimpleNamespace(
        argv=[*(target.runner if target else ()), folder / "a.out"],
        env=target.with_libraries(os.environ) if target else dict(os.environ),
        notes={f"{path.stem}.gcda": path for path in folder.glob("*.gcno")},
        can_fork=not target,  # qemu 7 cannot start a thread in the child of a process with threads.
        tools=toolchain.profiles,
    )


@pytest.fixture
def counts():
    """A folder that any user can reach and write to."""
    with tempfile.TemporaryDirectory(dir="/tmp", suffix=" é") as name:
        os.chmod(name, 0o1777)
        yield Path(name)


def start(service, counts, how, **variables):
    env = service.env | {"HOTFORGE_COUNTS": counts.name, **variables}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([*service.argv, how], env=env, cwd=counts.parent, bufsize=0, **pipes)


def finish(process):
    assert (process.communicate(timeout=60)[1], process.returncode) == (b"", 0)


def steps(service, counts, weight=1):
    parts, total = [], Path(tempfile.mkdtemp(dir="."))
    for path in counts.glob("*.hfcounts"):
        parts.append((weight, Path(tempfile.mkdtemp(dir="."))))
        for name, data in counts_file.parse(path.read_bytes()).members.items():
            (parts[-1][1] / name).write_bytes(data)
    service.tools.combine(parts, total)
    gcno.complete(total, service.notes)
    members = {path.name: path.read_bytes() for path in total.iterdir()}
    found = functions.read(members, service.tools.llvm_profdata)
    return sum(each.count for each in found if each.name == "step")


def test_a_server_saves_on_request_as_another_user_and_a_kill_loses_only_the_rest(service, counts):
    with start(service, counts, "serve", HOTFORGE_COUNTS_INTERVAL="9999") as server:
        for expected in (100, 200):
            assert server.stdout.readline() == b"ready\n"
            helpers.eventually(
                lambda n=expected: (counts / "save").touch() or steps(service, counts) == n
            )
            (counts / "save").unlink()
            server.stdin.write(b"\n")
        server.kill()
    (saved,) = counts.glob("*.hfcounts")
    assert counts_file.parse(saved.read_bytes()).build == BUILD
    assert steps(service, counts) in (200, 300)


def test_it_saves_at_intervals_and_counts_nothing_twice_at_its_end(service, counts):
    server = start(service, counts, "serve", HOTFORGE_COUNTS_INTERVAL="1")
    helpers.eventually(lambda: steps(service, counts) == 100)
    server.stdin.write(b"\n")
    finish(server)
    assert steps(service, counts) == 200


def test_short_processes_and_their_children_add_up_in_a_few_files(service, counts):
    for _ in range(3):
        for process in [
            start(service, counts, "fork" if service.can_fork else "end") for _ in "ab"
        ]:
            finish(process)
    assert steps(service, counts, weight=3) == 3 * 6 * (111 if service.can_fork else 100)
    assert len([*counts.glob("*.hfcounts")]) <= 4


def test_a_damaged_file_spoils_no_later_save(service, counts):
    finish(start(service, counts, "end"))
    (saved,) = counts.glob("*.hfcounts")
    saved.write_bytes(saved.read_bytes()[:-20])
    finish(start(service, counts, "end"))
    assert steps(service, counts) == 100


@pytest.mark.parametrize("service", ["gcc", "clang"], indirect=True)  # qemu has its own threads.
def test_a_process_ends_with_the_last_of_its_own_threads(service, counts):
    finish(start(service, counts, "leave"))
    assert steps(service, counts) == 100


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"HOTFORGE_COUNTS": ""}, b"this is a slow, instrumented build"),
        ({"HOTFORGE_COUNTS": "/dev/null/counts"}, b"cannot save counts in /dev/null/counts"),
        ({"HOTFORGE_COUNTS_INTERVAL": "1m"}, b"must be whole seconds"),
    ],
)
def test_it_says_in_one_line_what_is_wrong_and_runs_all_the_same(service, counts, variables, said):
    process = start(service, counts, "fork" if service.can_fork else "end", **variables)
    (line,) = process.communicate()[1].splitlines()
    assert (said in line, process.returncode) == (True, 0)


def test_a_file_that_is_cut_or_changed_anywhere_is_refused(service, counts):
    finish(start(service, counts, "end"))
    data, chance = next(counts.glob("*.hfcounts")).read_bytes(), random.Random(1)
    for place in chance.sample(range(len(data) - 13), 200):
        changed = data[:place] + bytes([data[place] ^ 1 << chance.randrange(8)]) + data[place + 1 :]
        for damaged in (data[:place], changed):
            with pytest.raises(ValueError, match=r"cut off|version"):
                counts_file.parse(damaged)
        with suppress(ValueError):  # With a right checksum, nothing else may be raised.
            counts_file.parse(changed[:-13] + b"end %08x\n" % zlib.adler32(changed[:-13]))
