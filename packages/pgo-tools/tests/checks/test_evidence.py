"""Whatever a workload gives is compared, and nothing passes on nothing."""

import sys
import tempfile
from pathlib import Path

import pytest

import helpers
from helpers import output
from hotforge import pgo
from hotforge.core import HotforgeError

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow, pytest.mark.usefixtures("_any_speed")]

PROGRAM = """
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#ifndef ANSWER
#define ANSWER "right"
#endif
int main(int count, char **words) {
    const char *how = count > 1 ? words[1] : "";
    if (!strcmp(how, "stdout")) puts(ANSWER);
    if (!strcmp(how, "stderr")) fputs(ANSWER, stderr);
    if (!strcmp(how, "file")) fputs(ANSWER, fopen(words[2], "w"));
    if (!strcmp(how, "link")) unlink("latest"), (void)!symlink(ANSWER, "latest");
    if (!strcmp(how, "serve")) {
        struct sockaddr_un address = {AF_UNIX, "socket"};
        int listening = socket(AF_UNIX, SOCK_STREAM, 0);
        unlink("socket");
        if (bind(listening, (void *)&address, sizeof address) || listen(listening, 4)) return 1;
        for (int client; (client = accept(listening, 0, 0)) >= 0; close(client)) {
            const char *reply = strcmp(words[2], "reply") ? "fine" : ANSWER;
            send(client, reply, strlen(reply), MSG_NOSIGNAL);
            if (!strcmp(words[2], "print")) puts(ANSWER), fflush(stdout);
            if (!strcmp(words[2], "write")) { FILE *f = fopen("ledger", "w"); fputs(ANSWER, f); fclose(f); }
        }
    }
}
"""
CLIENT = f"{sys.executable} -IS -c \"import socket; s = socket.socket(socket.AF_UNIX); s.connect('socket'); s.makefile().read()\""
WRONG = {"cflags": """-DANSWER='"wrong"'"""}


def build(train, **flags):
    source = helpers.write("source", main_c=PROGRAM)
    return pgo.build(source, build="$CC -O2 main.c -o tool", train=train, budget=0.01, **flags)


@pytest.fixture
def in_memory():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield folder


@pytest.mark.parametrize(
    ("train", "what"),
    [
        ("tool stderr", "standard error"),
        ("tool stdout > /dev/null", "what it sends to /dev/null"),
        ("echo go; sh -c 'exec 2<>/dev/null; tool stderr'", "what it sends to /dev/null"),
        ("tool file /dev/null", "what it sends to /dev/null"),
        ("tool stdout | grep -q r", "what it sends through pipes"),
        ("tool file {}/result", "/dev/shm/.*/result"),
        ("tool link", "latest"),
    ],
)
def test_a_wrong_result_is_found_wherever_it_goes(train, what, in_memory):
    with pytest.raises(HotforgeError, match=f"^{what} differs from the plain build's"):
        build(train.format(in_memory), **WRONG)


def test_discarded_output_is_evidence_and_allows_remedies():
    result = pgo.build(
        helpers.churn(),
        train="(churn churn; churn mix) > /dev/null",
        eval="churn",
        metric="stdout",
        budget=0.01,
    )
    assert result.verified
    assert result.remedies


@pytest.mark.parametrize(
    ("how", "what"),
    [("reply", "what it sends to its clients"), ("print", "standard output"), ("write", "ledger")],
)
def test_a_servers_replies_prints_and_files_are_compared(how, what):
    with pytest.raises(
        HotforgeError, match=f"^{what} differs from the plain build's in: tool serve"
    ):
        build(CLIENT, serve=f"tool serve {how}", ready=CLIENT, **WRONG)


@pytest.mark.requires("clang")
@pytest.mark.requires("clang")
def test_output_that_is_all_noise_is_no_evidence_either(monkeypatch):
    monkeypatch.delenv("CC")
    source = helpers.program("make")
    helpers.edit(
        source / "steps.c", "#ifndef", "#ifdef __clang__\n#define COST 0.5\n#endif\n#ifndef"
    )
    noisy = "counter | awk -v noise=$$ '{ printf \"time %.9f\\n\", $1 + noise / 1e9 }'"
    result = pgo.build(source, train=noisy, metric="stdout", budget=0.01)
    assert (result.compiler.split()[0], result.verified) == ("gcc", False)


def with_own_copy_of_a_library():
    code = "#include <stdio.h>\nconst char *origin(void);\nint main(void) { puts(origin()); }"
    source = helpers.write(
        "source", main_c=code, lib_c="const char *origin(void) { return ORIGIN; }"
    )
    make = (
        "$CC -O2 -fPIC -shared -Wl,-soname,libcopy.so.1 -DORIGIN='\"%s\"' lib.c -o %s/libcopy.so.1"
    )
    (system := Path("system").resolve()).mkdir()
    output("sh", "-c", make % ("theirs", system), cwd=source)
    folder = "$PREFIX/usr/lib/some-linux-gnu"
    command = f"mkdir -p {folder} $PREFIX/usr/local/bin && {make % ('ours', folder)} && $CC -O2 main.c {folder}/libcopy.so.1 -o $PREFIX/usr/local/bin/tool"
    return source, command, system


def test_the_trees_libraries_are_found_wherever_they_are_installed(monkeypatch):
    source, command, system = with_own_copy_of_a_library()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(system))
    pgo.build(source, build=command, train="tool | tee -a seen", budget=0.01)
    assert {*Path("seen").read_text().split()} == {"ours"}


def test_a_copy_of_a_library_from_elsewhere_is_refused():
    source, command, system = with_own_copy_of_a_library()
    with pytest.raises(
        HotforgeError, match=f"load {system}/libcopy.so.1 in place of the build's own"
    ):
        pgo.build(source, build=command, train=f"LD_LIBRARY_PATH={system} tool", budget=0.01)
