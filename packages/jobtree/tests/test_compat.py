import argparse
import optparse
import subprocess
import sys
from pathlib import Path

import pytest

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
