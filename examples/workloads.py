"""Work for four PyPI packages with C extensions.

    python workloads.py {regex,ujson,msgpack,simplejson} {train,eval}

The two phases use unrelated data, so a gain on `eval` is no fit to the training input. It prints a
digest of the results, for the checks, and then the CPU time in seconds, for `--metric stdout`.
"""

import hashlib
import importlib
import random
import sys
import time
from collections.abc import Callable
from types import ModuleType

PLACES = ["Oslo", "Lima", "São Paulo", "Kraków", "Nairobi", "서울", "Perth", "Αθήνα", "Reno"]
WORDS = ["the", "late", "train", "left", "harbour", "at", "noon", "with", "two", "crates", "café"]


def sentence(dice: random.Random, length: int) -> str:
    return " ".join(dice.choices(WORDS + PLACES, k=length))


def weather(dice: random.Random) -> object:
    return [
        {
            "station": dice.choice(PLACES),
            "height": dice.randint(-20, 4000),
            "staffed": dice.random() < 0.3,
            "remark": sentence(dice, 7) if number % 3 else None,
            "readings": [[hour, round(dice.gauss(12, 9), 1)] for hour in range(0, 24, 8)],
        }
        for number in range(350)
    ]


def forum(dice: random.Random) -> object:
    def post(depth: int) -> object:
        return {
            "author": {"name": sentence(dice, 2), "joined": dice.getrandbits(34)},
            "body": sentence(dice, dice.randint(3, 20)),
            "score": round(dice.uniform(-5, 50), 2),
            "replies": [post(depth - 1) for _ in range(2 if depth else 0)],
        }

    return {f"thread/{number}": post(2) for number in range(60)}


def serialising(module: ModuleType, training: bool) -> Callable[[], object]:
    data = (weather if training else forum)(random.Random(7))

    def work() -> object:
        for _ in range(100):
            copy = module.loads(module.dumps(data))
        return copy, module.dumps(copy)

    return work


def searching(module: ModuleType, training: bool) -> Callable[[], object]:
    dice = random.Random(7)
    if training:
        patterns = [r'"(GET|POST) (\S+)', r"\d\d:\d\d:\d\d", r"\b[a-z]+s\b", r"(\w+)=(\w+)"]
        layout = '[09:{0:02}:31] "GET /p/{1} HTTP/1.1" 200 user=u{1} {2}'
    else:
        patterns = [r"\$\d+(?:\.\d\d)?", r"\b\p{Lu}\p{Ll}+", r"(\w+) \1\b", r"(?i)TRAIN.+?noon"]
        layout = "Ticket {1}: {2}, for ${1}.{0:02}"
    lines = [layout.format(n % 60, n, sentence(dice, 12)) for n in range(3000)]
    searches = [module.compile(pattern).findall for pattern in patterns]

    def work() -> object:
        return [search(line) for search in searches * 4 for line in lines]

    return work


def main() -> None:
    if len(sys.argv) != 3 or sys.argv[2] not in ("train", "eval"):
        sys.exit(__doc__)
    prepare = searching if sys.argv[1] == "regex" else serialising
    work = prepare(importlib.import_module(sys.argv[1]), sys.argv[2] == "train")
    started = time.process_time()
    results = work()
    seconds = time.process_time() - started
    print(hashlib.sha256(ascii(results).encode()).hexdigest())
    print(f"{seconds:.6f}")


if __name__ == "__main__":
    main()
