"""llvm-tblgen from a real LLVM tree: trained on one target's tables, and judged on another's."""

import argparse
import os
import sys
from pathlib import Path

import sources

from hotforge.pgo.sources import archives
from projects import debian

WORK = sources.FOLDER.with_name("llvm")
RUNS = ("-gen-instr-info", "-gen-dag-isel", "-gen-asm-matcher", "-gen-register-info")


def command(target: str, action: str) -> str:
    folder = f'"$LLVM_SOURCE"/llvm/lib/Target/{target}'
    return f'llvm-tblgen {action} -I "$LLVM_SOURCE"/llvm/include -I {folder} {folder}/{target}.td'


def debians_tree() -> Path:
    if not (WORK / "source").exists():
        (archive,) = sources.download(debian("llvm-toolchain-19"))
        WORK.mkdir(parents=True, exist_ok=True)
        archives.unpack(archive, WORK / "unpacked").rename(WORK / "source")
    return WORK / "source"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to pgo.llvm.")
    parser.add_argument("--source", help="an llvm-project tree; Debian's LLVM 19 by default")
    parser.add_argument("--trained", default="ARM")
    parser.add_argument("--judged", default="Mips")
    args, more = parser.parse_known_args()
    words = ["pgo.llvm", "--source", args.source or str(debians_tree()), "--tool", "llvm-tblgen"]
    words += ["--out", str(WORK / "out")]
    words += [f"--train={command(args.trained, action)}" for action in RUNS]
    words += ["--eval", " && ".join(command(args.judged, action) for action in RUNS)]
    os.execv(sys.executable, [sys.executable, "-m", "hotforge.cli", *words, *more])


if __name__ == "__main__":
    main()
