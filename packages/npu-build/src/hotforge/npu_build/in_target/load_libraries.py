"""Loads each shared library that is named, after torch, and prints the errors as JSON."""

from __future__ import annotations

import ctypes
import importlib
import json
import os
import sys
from contextlib import suppress


def error_of(path: str, others: list[str]) -> str | None:
    try:
        ctypes.CDLL(path)
    except OSError:
        for other in others:  # The package may load one library for the sake of another.
            with suppress(OSError):
                ctypes.CDLL(other, ctypes.RTLD_GLOBAL)
        try:
            ctypes.CDLL(path)
        except OSError as error:
            return str(error)
    return None


def main(paths: list[str]) -> None:
    importlib.import_module("torch")
    for path in paths:
        # A process for each, since a CPU and a CUDA library may register the same operators.
        if not os.fork():
            error = error_of(path, [other for other in paths if other != path])
            if error:
                print(json.dumps(error), flush=True)
            os._exit(0)
        if os.wait()[1]:
            print(json.dumps(f"{path} crashes when it is loaded"), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
