import argparse
import logging
import optparse
import re
import subprocess
import sys
from pathlib import Path

import pytest

import helpers
from hotforge.jobtree.compat import Stack, Target

SCRIPT = """
import os, sys
from optparse import OptionParser
from hotforge.jobtree.compat import Stack, Target

def write(path, text="fn"):
    open(path, "w").write(text)

def with_target(target, path):
    assert os.listdir(target.getLocalTempDir()) == []
    target.setFollowOnFn(write, args=(path,), kwargs={"text": "target-fn"})

class Leaf(Target):
    def __init__(self, path):
        Target.__init__(self, time=0.1, memory=10**6, cpu=1)
        self.path, self.children = path, "mine"
    def run(self):
        write(self.path, self.children)

class Gather(Target):
    def run(self):
        folder = self.getGlobalTempDir()
        words = [open(os.path.join(folder, name)).read().strip() for name in "abcd"]
        self.logToMaster(" ".join(words))
        write(open("where").read(), " ".join(words))

class Root(Target):
    def run(self):
        a, b, c, d = (os.path.join(self.getGlobalTempDir(), name) for name in "abcd")
        self.addChildTarget(Leaf(a))
        self.addChildFn(write, args=(b,))
        self.addChildTargetFn(with_target, args=(c,))
        self.addChildCommand("echo command > '%s'" % d, 1)
        self.setFollowOnTarget(Gather())
        assert (len(self.getChildren()), len(self.getChildCommands())) == (3, 1)

if __name__ == "__main__":
    parser = OptionParser()
    Stack.addJobTreeOptions(parser)
    sys.exit(Stack(Root()).startJobTree(parser.parse_args()[0]))
"""


def test_a_jobtree_script_fails_and_resumes():
    Path("script.py").write_text(SCRIPT)
    command = [sys.executable, "script.py", "--jobTree", "my tree", "--retryCount=1", "--stats"]
    first = subprocess.run(command, capture_output=True, text=True)
    assert (first.returncode, first.stderr.count("mine fn target-fn command")) == (1, 2)
    Path("where").write_text("result")
    assert subprocess.check_output([*command, "--logOff"], stderr=subprocess.STDOUT) == b""
    assert Path("result").read_text() == "mine fn target-fn command"


def test_options_are_the_same_through_both_parsers():
    parser = argparse.ArgumentParser()
    Stack.addJobTreeOptions(parser)
    options = vars(parser.parse_args([]))
    assert options == vars(Stack.getDefaultOptions())
    assert (options["jobTree"], options["maxThreads"], options["jobTime"]) == ("./jobTree", 4, 30)


def test_a_stack_falls_back_on_the_given_defaults():
    stack = Stack(Target(cpu=2))
    assert (stack.getCpu(1), stack.getMemory(99), stack.getMemory()) == (2, 99, sys.maxsize)


def test_a_target_past_the_options_limits_counts_as_failed():
    options = Stack.getDefaultOptions()
    options.maxMemory = "1000000"
    target = Target.makeTargetFn(lambda target: Path("ran").touch(), memory=2000000)
    assert Stack(target).startJobTree(options) == 1
    assert not Path("ran").exists()


def test_misuse_is_named():
    class Forgetful(Target):
        def __init__(self):
            pass

    with pytest.raises(RuntimeError, match=r"Forgetful did not call Target\.__init__"):
        Stack(Forgetful())
    with pytest.raises(RuntimeError, match="addJobTreeOptions"):
        Stack(Target()).startJobTree(optparse.Values())
    target = Target()
    target.setFollowOnFn(print)
    with pytest.raises(RuntimeError, match="follow-on already"):
        target.setFollowOnFn(print)


FLAGS = """jobTree stats batchSystem maxThreads parasolCommand defaultMemory defaultCpu maxCpus
maxMemory retryCount maxJobDuration rescueJobsFrequency bigBatchSystem bigMemoryThreshold
bigCpuThreshold bigMaxCpus bigMaxMemory jobTime maxLogFileSize command logOff logInfo logDebug
logLevel logFile rotatingLogging"""


def start(target, *arguments):
    parser = argparse.ArgumentParser()
    Stack.addJobTreeOptions(parser)
    return Stack(target).startJobTree(parser.parse_args(arguments))


def test_every_option_of_jobtree_is_there_with_what_sonlib_reads():
    parser = optparse.OptionParser()
    Stack.addJobTreeOptions(parser)
    assert [flag for flag in FLAGS.split() if not parser.has_option(f"--{flag}")] == []
    options = parser.parse_args(["--logOff", "--rotatingLogging"])[0]
    read = options.logOff, options.logInfo, options.logDebug, options.logFile, options.logRotating
    assert read == (True, False, False, None, True)


def test_a_resumed_run_gives_its_own_log_level_to_the_jobs():
    def talk(target):
        logging.getLogger("mine").debug("details")
        logging.critical("summary")
        raise ValueError

    for level in ("CRITICAL", "DEBUG"):
        assert start(Target.makeTargetFn(talk), "--logLevel", level) == 1
    logs = [path.read_text() for path in sorted(Path("jobTree/logs").iterdir())]
    assert logs == ["summary\n", "details\nsummary\n"]


def test_the_log_file_has_messages_at_any_level_and_rotates():
    def talk(target):
        for letter in "abc":
            target.logToMaster(letter * 400_000)

    flags = "--logFile=my log", "--rotatingLogging", "--logLevel=CRITICAL"
    assert start(Target.makeTargetFn(talk), *flags) == 0
    assert re.fullmatch(r"Got message from job at time: [\d.]+ : c+\n", Path("my log").read_text())
    assert len(Path("my log.1").read_text().splitlines()) == 2


def test_only_the_end_of_a_long_log_is_kept():
    start(Target.makeTargetFn(lambda target: print("x" * 9999, "end")), "--maxLogFileSize=6")
    assert Path("jobTree/logs/1-1.log").read_text() == "x end\n"


def test_the_global_temp_dir_is_an_attribute_that_the_follow_on_inherits():
    def first(target):
        assert (target.globalTempDir, target.isGlobalTempDirSet()) == (None, False)
        target.setFollowOnTargetFn(second, (target.getGlobalTempDir(),))
        target.addChildTargetFn(second, (None,))

    def second(target, expected):
        assert target.globalTempDir == expected

    assert start(Target.makeTargetFn(first)) == 0


def test_max_cpus_may_exceed_the_machines():
    def meet(name):
        Path(f"here-{name}").touch()
        helpers.eventually(lambda: len([*Path().glob("here-*")]) == 3)

    root = Target()
    for name in "abc":
        root.addChildFn(meet, (name,), cpu=1000)
    assert start(root, "--maxCpus=3000") == 0


@pytest.mark.parametrize(("limit", "failures"), [(8, 0), (7, 1)])
def test_a_large_target_is_held_to_the_big_limits(limit, failures, caplog):
    big = "--bigBatchSystem=singleMachine", "--bigCpuThreshold=2", f"--bigMaxCpus={limit}"
    assert start(Target(cpu=8), "--maxCpus=2", "--rescueJobsFrequency=5", *big) == failures
    assert ("with --bigMaxCpus 7" in caplog.text) == bool(failures)
    assert "--rescueJobsFrequency has no effect" in caplog.text


@pytest.mark.parametrize(
    ("flag", "said"),
    [
        ("--batchSystem=parasol", "no batch system 'parasol'"),
        ("--batchSystem=lsf", "bsub is not on PATH"),
        ("--logFile=nowhere/log", "cannot write nowhere/log"),
    ],
)
def test_what_cannot_be_done_is_named_before_a_store_is_made(flag, said, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(Exception, match=said):
        start(Target(), flag)
    assert not Path("jobTree").exists()
