"""Message passing on a random graph with torch-scatter: `scatter.py train` or `scatter.py eval`.

It prints a digest of the results, and then the CPU seconds that the reductions took.
"""

import hashlib
import importlib
import sys
import time

GRAPHS = {"train": (1, 5_000, 60_000, 16), "eval": (2, 8_000, 100_000, 32)}
"""The seed, and the numbers of nodes, edges and features."""
ROUNDS = 3


def main(phase: str) -> None:
    torch, torch_scatter = map(importlib.import_module, ("torch", "torch_scatter"))
    seed, nodes, edges, features = GRAPHS[phase]
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    messages, targets = torch.randn(edges, features), torch.randint(nodes, (edges,))
    ordered = targets.sort().values
    offsets = torch.searchsorted(ordered, torch.arange(nodes + 1))
    results = []
    started = time.process_time()
    for _ in range(ROUNDS):
        results = [torch_scatter.scatter(messages, targets, 0, reduce=r) for r in ("min", "max")]
        for reduce in ("sum", "mean", "max"):
            results.append(torch_scatter.segment_coo(messages, ordered, reduce=reduce))
            results.append(torch_scatter.segment_csr(messages, offsets, reduce=reduce))
    seconds = time.process_time() - started
    print(hashlib.sha256(b"".join(each.numpy().tobytes() for each in results)).hexdigest())
    print(f"{seconds:.6f}")


if __name__ == "__main__":
    main(sys.argv[1])
