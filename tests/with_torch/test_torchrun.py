import subprocess
import sys
from pathlib import Path

from hotforge.scorep import report

PROGRAM = """
import torch, torch.distributed as distributed
def step(): distributed.all_reduce(torch.ones(4))
def save(): pass
distributed.init_process_group("gloo")
for _ in range(5): step()
if distributed.get_rank() == 1: save()
distributed.destroy_process_group()
"""
# torchrun listens on every address, so it gets a network that has nothing but loopback.
ALONE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def test_the_ranks_of_torchrun_give_one_trace(monkeypatch):
    Path("train.py").write_text(PROGRAM)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", "--master-port=29500"]
    measuring = ["-m", "hotforge.scorep", "--out", "out", "--include", "__main__", "train.py"]
    subprocess.run([*ALONE, *torchrun, *measuring], check=True, timeout=300)
    found = report.read(Path("out"))
    assert (found.source.name, found.ranks, found.cut_short) == ("traces.otf2", 2, [])
    assert {each.name: each.calls for each in found.regions}["__main__:step"] == 10
    save = next(each.inclusive for each in found.imbalances if each.name == "__main__:save")
    assert (save.least, save.slowest_rank) == (0, 1)
