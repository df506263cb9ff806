"""A second copy of each binary, for a newer instruction set, which only newer processors run."""

import hashlib
import json
import os

from hotforge.core import cache
from hotforge.pgo.artifacts import elf
from hotforge.pgo.builders.links import Edit
from hotforge.pgo.toolchains import instruction_sets, runtime

PRICE = "each binary is shipped twice, and a program starts twice on a newer processor"


def library_twin(name: str, interface: elf.Interface, cpu: str) -> tuple[str, Edit]:
    """Where glibc's loader looks for a library first, and the edit for a copy that lies there."""
    twin = (
        f"{os.path.dirname(name)}/glibc-hwcaps/{cpu}/{interface.soname or os.path.basename(name)}"
    )
    moved = [each.replace("$ORIGIN", "$ORIGIN/../..") for each in interface.run_path]
    return twin, Edit(run_path=moved)


def program_twin(name: str, content: bytes, cpu: str) -> str:
    """Its name holds its digest, so that a program never starts the twin of another build."""
    folder, base = os.path.split(name)
    return os.path.join(folder, f".{base}.{cpu}-{hashlib.sha256(content).hexdigest()[:8]}")


def edit_twin(edit: Edit, store: cache.Cache) -> None:
    edit.added.append(str(runtime.small_object(store, "dispatch.c")))


def edit_program(edit: Edit, twin: str, cpu: str, store: cache.Cache) -> None:
    name, test = (
        json.dumps(os.path.basename(twin), ensure_ascii=False),
        instruction_sets.test_in_c(cpu),
    )
    edit.added.append(str(runtime.small_object(store, "dispatch.c", TWIN=name, SUPPORTED=test)))
