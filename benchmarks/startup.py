"""What `hotforge --help` costs beside `invoke --version`, with every extra installed."""

from functools import partial
from pathlib import Path

import peers
import timing

if __name__ == "__main__":
    folder = Path(peers.python_with("startup", f"{peers.ROOT}[npu,scorep,dask,gcs]")).parent
    commands = {line: line.split() for line in ("invoke --version", "hotforge --help")}
    runs = {k: partial(timing.once, [str(folder / v[0]), *v[1:]]) for k, v in commands.items()}
    costs = timing.medians(runs, 61)
    for line, cost in costs.items():
        print(f"{line}: {cost.cpu * 1000:.0f} ms, {cost.cpu / costs['invoke --version'].cpu:.2f}")
