"""Small git histories in LLVM's manner."""

import subprocess
from pathlib import Path

import helpers


def commit(folder, message, file="file"):
    Path(folder, file).write_text(message)
    helpers.git(folder, "add", "-A")
    helpers.git(folder, "commit", "--allow-empty", "--cleanup=verbatim", "-m", message)
    return head(folder)


def head(folder):
    return subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=folder, text=True).strip()


def upstream(folder="upstream"):
    """Returns main's commits by number. r100 is the first without an llvm-svn line."""
    Path(folder).mkdir()
    helpers.git(folder, "init", "--initial-branch=main")
    helpers.git(folder, "config", "uploadpack.allowFilter", "true")
    commits = {90: commit(folder, "One\n\nllvm-svn: 90\n")}
    commits[95] = commit(folder, "Revert\n\nllvm-svn: 90\n\nIt broke.\n\nllvm-svn: 95\n")
    commits[100] = commit(folder, "The base")
    commits[101] = commit(folder, "Picked\n\nllvm-svn: 7")
    helpers.git(folder, "checkout", "-b", "side")
    for name in "ab":
        commit(folder, name, "side")
    helpers.git(folder, "checkout", "main")
    helpers.git(folder, "merge", "--no-ff", "-m", "Merge", "side")
    commits[102] = head(folder)
    helpers.git(folder, "checkout", "-b", "chromeos/llvm-r102-1")
    commits["patched"] = commit(folder, "A patch", "patch")
    helpers.git(folder, "checkout", "main")
    for number in (103, 104):
        commits[number] = commit(folder, str(number))
    return commits
