"""The probes beside archspec, py-cpuinfo and torch.utils.collect_env."""

import argparse
import tempfile
from functools import partial

import peers
import timing

BARE = "python -c pass"
SCRIPTS = {
    BARE: "pass",
    "hotforge, all probes, warm": "from hotforge import probes; probes.probe_all()",
    "hotforge, cpu_arch, warm": "from hotforge import probes; probes.probe('cpu_arch')",
    "archspec": "import archspec.cpu; archspec.cpu.host()",
    "py-cpuinfo": "import cpuinfo; cpuinfo.get_cpu_info()",
    "torch.utils.collect_env": "from torch.utils import collect_env; collect_env.get_env_info()",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    args = parser.parse_args()
    python = peers.python_with("probes", "py-cpuinfo", "torch==2.13.0", "numpy")

    def cold() -> timing.Cost:
        with tempfile.TemporaryDirectory() as empty:
            doctor = [python, "-m", "hotforge.cli", "doctor"]
            return timing.once(doctor, {"HOTFORGE_CACHE_DIR": empty})

    with tempfile.TemporaryDirectory() as cache:
        env = {"HOTFORGE_CACHE_DIR": cache}
        runs = {k: partial(timing.once, [python, "-c", code], env) for k, code in SCRIPTS.items()}
        costs = timing.medians({**runs, "hotforge doctor, cold": cold}, args.rounds)
    print("| | Wall, ms | CPU, ms | CPU over bare Python | Wall over py-cpuinfo |")
    print("| --- " * 5 + "|")
    for label, cost in costs.items():
        ratios = cost.cpu / costs[BARE].cpu, cost.wall / costs["py-cpuinfo"].wall
        cells = (
            f"{cost.wall * 1000:.0f} | {cost.cpu * 1000:.0f} | {ratios[0]:.1f} | {ratios[1]:.2f}"
        )
        print(f"| {label} | {cells} |")


if __name__ == "__main__":
    main()
