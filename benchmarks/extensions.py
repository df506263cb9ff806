"""Published PyTorch extensions, built by hotforge and by torch's builder with ninja."""

import argparse
import os
import re
import shutil
import subprocess
import tempfile
import threading
import zipfile
from contextlib import suppress
from pathlib import Path

import peers
import timing

PACKAGES = ["torch-scatter==2.1.2", "torch-sparse==0.6.18"]
LIST_OPERATORS = """import sys, torch
before = set(map(str, torch._C._jit_get_all_schemas()))
for path in sys.argv[1:]:
    torch.ops.load_library(path)
print(*sorted(set(map(str, torch._C._jit_get_all_schemas())) - before), sep="\\n")
"""


def memory_below(pid: int) -> int:
    """Return the bytes that a process's descendants use, with shared pages counted once."""
    total = 0
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in map(int, listing.read_text().split()):
                match = re.search(r"\nPss: +(\d+)", Path(f"/proc/{child}/smaps_rollup").read_text())
                total += (int(match[1]) * 1024 if match else 0) + memory_below(child)
    return total


def build(python: str, project: Path, env: dict[str, str]) -> timing.Cost:
    """Build in place. The peak is that of all processes together."""
    samples, done = [0], threading.Event()

    def sample() -> None:
        while not done.wait(0.5):
            with suppress(OSError):
                samples.append(memory_below(os.getpid()))

    threading.Thread(target=sample, daemon=True).start()
    try:
        cost = timing.once(["env", "-C", str(project), python, "setup.py", "build_ext", "-i"], env)
    finally:
        done.set()
    return cost._replace(peak=max(samples))


def measure(python: str, tool: str, sdist: Path, folder: Path) -> dict[str, timing.Cost]:
    """Time the builds, and leave the unpacked wheel in `folder / "site"`."""
    shutil.unpack_archive(sdist, folder)
    (project,) = folder.iterdir()
    sources = sorted(project.rglob("*.cpp"), key=lambda path: (path.stat().st_size, path))
    setup = (project / "setup.py").read_text().replace("use_ninja=False", "use_ninja=True")
    if tool == "hotforge":
        setup = setup.replace("torch.utils.cpp_extension", "hotforge.npu_build.cpp_extension")
    (project / "setup.py").write_text(setup)
    env = {"HOTFORGE_CACHE_DIR": str(folder / "cache"), "CCACHE_DIR": str(folder / "ccache")}
    env["PATH"] = f"{Path(python).parent}:/usr/bin:/bin"
    costs = {"clean build": build(python, project, env)}
    timing.once(["env", "-C", str(project), python, "setup.py", "bdist_wheel"], env)
    with zipfile.ZipFile(next(project.glob("dist/*.whl"))) as archive:
        archive.extractall(folder / "site")
    # torch's builder does the same work for every edit of a file.
    for label in ["first edit", "next edit"] if tool == "hotforge" else ["first edit"]:
        with sources[len(sources) // 2].open("a") as stream:
            stream.write(f"\nint edit_{len(costs)}() {{ return 1; }}\n")
        costs[label] = build(python, project, env)
    return costs


def describe(python: str, site: Path) -> dict[str, set[str]]:
    libraries = sorted(site.rglob("*.so"))
    operators = subprocess.check_output([python, "-c", LIST_OPERATORS, *libraries], text=True)
    found = {
        "files": {str(path.relative_to(site)) for path in site.rglob("*") if path.is_file()},
        "operators": set(operators.splitlines()),
        "exported symbols": set(),
        "weak copies of inline functions and templates": set(),
    }
    *_, strong, weak = found.values()
    for library in libraries:
        listing = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
        for _, kind, name in map(str.split, listing.splitlines()):
            (weak if kind in "WVu" else strong).add(f"{library.name} {name}")
    return found


def compare(python: str, requirement: str, folder: Path) -> None:
    pip = [python, "-m", "pip", "download", "-qq", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--no-binary", ":all:", "-d", folder, requirement], check=True)
    (sdist,) = folder.iterdir()
    costs = {}
    for tool in ("hotforge", "torch"):
        costs[tool] = measure(python, tool, sdist, folder / tool)
        for label, cost in costs[tool].items():
            figures = f"{cost.wall:.1f} s, {cost.cpu:.1f} s of CPU, {cost.peak / 2**30:.2f} GiB"
            print(f"{requirement}, {tool}, {label}: {figures}", flush=True)
    for label, cost in costs["hotforge"].items():
        peer = costs["torch"].get(label, costs["torch"]["first edit"])
        speed, memory = peer.wall / cost.wall, cost.peak / peer.peak
        print(f"{label}: {speed:.1f} times as fast, {memory:.2f} of the memory")
    ours, theirs = (describe(python, folder / tool / "site") for tool in costs)
    for label in ours:
        absent, added = len(theirs[label] - ours[label]), len(ours[label] - theirs[label])
        print(f"{label}: {len(theirs[label])}, {absent} absent, {added} added", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", default=PACKAGES)
    parser.add_argument("--python", help="an interpreter with torch, ninja and hotforge")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the builds")
    args = parser.parse_args()
    python = args.python or peers.python_with(
        "extensions", "torch==2.6.0", "numpy", "ninja", "setuptools>=77"
    )
    with tempfile.TemporaryDirectory() as temporary:
        for requirement in args.packages:
            compare(python, requirement, Path(args.keep or temporary, requirement).resolve())


if __name__ == "__main__":
    main()
