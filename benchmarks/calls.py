"""`calls.py N [mixed]`: makes N calls of tiny functions, and prints the CPU seconds they took.

They are all Python functions. With `mixed`, half of the calls go into C.
"""

import sys
import time


def scale(value: int) -> int:
    return value * 3


def step(value: int) -> int:
    return scale(value) + 1


def step_into_c(value: int) -> int:
    return abs(value) + 1


def main(calls: int, is_mixed: bool) -> None:
    function = step_into_c if is_mixed else step
    started = time.process_time()
    for number in range(calls // 2):
        function(number)
    print(time.process_time() - started)


main(int(sys.argv[1]), "mixed" in sys.argv)
