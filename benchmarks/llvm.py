"""llvm-tblgen from a real LLVM tree: trained on one target's tables, and judged on another's."""

import argparse
import os
import sys

RUNS = ("-gen-instr-info", "-gen-dag-isel", "-gen-asm-matcher", "-gen-register-info")


def command(target: str, action: str) -> str:
    folder = f'"$LLVM_SOURCE"/llvm/lib/Target/{target}'
    return f'llvm-tblgen {action} -I "$LLVM_SOURCE"/llvm/include -I {folder} {folder}/{target}.td'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to pgo.llvm.")
    parser.add_argument("source", help="an llvm-project tree")
    parser.add_argument("--trained", default="ARM")
    parser.add_argument("--judged", default="Mips")
    args, more = parser.parse_known_args()
    words = ["pgo.llvm", "--source", args.source, "--tool", "llvm-tblgen", "--out", "build/llvm"]
    words += [f"--train={command(args.trained, action)}" for action in RUNS]
    words += ["--eval", " && ".join(command(args.judged, action) for action in RUNS)]
    os.execv(sys.executable, [sys.executable, "-m", "hotforge.cli", *words, *more])


if __name__ == "__main__":
    main()
