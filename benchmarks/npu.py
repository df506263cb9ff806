"""npu.build on the npu.new project, beside torch's BuildExtension and threaded setuptools."""

import argparse
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

import peers
import timing

SETUP = Path(__file__).with_name("npu_setup.py")
EDITED = ("Relu", "Mm", "View")


def edit(project: Path, name: str, value: int) -> None:
    with (project / f"torch_npu/csrc/aten/ops/{name}.cpp").open("a") as stream:
        stream.write(f"int edit_{name}_{value}() {{ return {value}; }}\n")


def measure(python: str, tool: str, folder: Path, edits: int) -> dict[str, float]:
    project, hotforge = folder / "project", [python, "-m", "hotforge.cli"]
    env = {"HOTFORGE_CACHE_DIR": str(folder / "cache"), "CCACHE_DIR": str(folder / "ccache")}
    env |= {"NPU_PEER": tool, "PATH": f"{Path(python).parent}:/usr/bin:/bin"}
    subprocess.run([*hotforge, "npu.new", "--project", project], check=True, capture_output=True)
    command = [*hotforge, "npu.build", "--project", str(project)]
    if tool != "hotforge":  # The peers get their bindings for free.
        timing.once([*hotforge, "npu.codegen", "--project", str(project)], env)
        command = [python, str(shutil.copy(SETUP, project / "setup.py")), "-q", "build_ext", "-i"]
    times = {"clean build": timing.once(command, env).wall}
    for label, value in (("first edit of a file", 1), ("next edit of it", 2))[: 2 * bool(edits)]:
        samples = []
        for name in EDITED[:edits]:
            edit(project, name, value)
            samples.append(timing.once(command, env).wall)
        times[label] = statistics.median(samples)
    if edits:
        times["nothing changed"] = statistics.median(
            timing.once(command, env).wall for _ in range(5)
        )
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.parse_args()
    python = peers.python_with("npu", "torch==2.13.0", "numpy", "ninja", "pyyaml", "setuptools")
    results = {}
    # setuptools compiles every file again after any edit, so its clean build says it all.
    for tool, edits in (("hotforge", 3), ("BuildExtension", 1), ("setuptools", 0)):
        with tempfile.TemporaryDirectory() as folder:
            results[tool] = measure(python, tool, Path(folder), edits)
        print(tool, {label: round(time, 2) for label, time in results[tool].items()}, flush=True)
    ours = results.pop("hotforge")
    for label, time in ours.items():
        best = min(peer[label] for peer in results.values() if label in peer)
        print(f"{label}: {time:.2f} s, {best / time:.1f} times as fast as the faster peer")
    importing = timing.medians({"": lambda: timing.once([python, "-c", "import torch"])}, 5)[
        ""
    ].wall
    print(f"nothing changed: {ours['nothing changed'] / importing:.2f} of `import torch`")


if __name__ == "__main__":
    main()
