"""Gives a job the `__main__` of the script that started its tree, as far as it is saved.

`pickle`, and so `multiprocessing`, looks functions and classes up by name in their module. A forked
child inherits the job's `__main__`. A spawned one runs `__main__.__file__`, so that is a script in
the store, which loads the same definitions.
"""

import os
import pickle
import sys
from typing import Any

from hotforge.jobtree.pickling import Codec

_PREFIX = "__main__:"
_SCRIPT = "main.py"
_DEFINITIONS = "main.pickle"


def save(codec: Codec, store: str) -> None:
    """Write what a spawned child needs into the store."""
    if not any(name.startswith(_PREFIX) for names, _ in codec.saved for name in names):
        return
    with open(os.path.join(os.path.dirname(__file__), "main.py.in"), "rb") as template:
        contents = {_DEFINITIONS: pickle.dumps(codec.saved), _SCRIPT: template.read()}
    for name, data in contents.items():
        with open(partial := f"{store}/.{name}.partial", "wb") as stream:
            stream.write(data)
        os.rename(partial, f"{store}/{name}")


def install(codec: Codec, store: str) -> None:
    """Put the loaded definitions into this process's `__main__`."""
    if found := _of_main(codec):
        vars(sys.modules["__main__"]).update(found, __file__=f"{store}/{_SCRIPT}")


def load(script: str) -> dict[str, Any]:
    """Return the definitions for the script in a store. Stored scripts name this function."""
    with open(os.path.join(os.path.dirname(script), _DEFINITIONS), "rb") as stream:
        codec = Codec(pickle.load(stream))
    for names, _ in codec.saved:
        for name in names:
            codec.definition(name)
    return _of_main(codec)


def _of_main(codec: Codec) -> dict[str, Any]:
    found = codec.objects.items()
    return {name.removeprefix(_PREFIX): each for name, each in found if name.startswith(_PREFIX)}
