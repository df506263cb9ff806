"""`calls.py N`: makes N calls of tiny functions, and prints the seconds that they took."""

import sys
import time


def scale(value: int) -> int:
    return value * 3


def step(value: int) -> int:
    return scale(value) + 1


def main(calls: int) -> None:
    started = time.perf_counter()
    for number in range(calls // 2):
        step(number)
    print(time.perf_counter() - started)


main(int(sys.argv[1]))
