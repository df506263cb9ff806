"""`python -m hotforge.npu_build.run_torchgen YAML FOLDER`, in a process of its own."""

import importlib
import re
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml


def relevant(native_functions: str, operators: Iterable[str]) -> str:
    """The entries of those operators' families. Parsing all of them takes torchgen seconds."""

    def family(name: str) -> str:
        return re.sub(r"(_functional|_copy)$", "", name.partition(".")[0].strip("_"))

    entries: dict[str, list[tuple[int, str]]] = {}
    for index, entry in enumerate(re.split(r"(?m)^(?=- func:)", native_functions)[1:]):
        name = entry.removeprefix("- func:").strip().partition("(")[0]
        entries.setdefault(family(name), []).append((index, entry))
    pending, kept = [*map(family, operators)], []
    while pending:
        kept += (found := entries.pop(pending.pop(), []))
        for _, entry in found:
            pending += map(family, re.findall(r"structured_delegate: *([\w.]+)", entry))
    return "".join(entry for _, entry in sorted(kept))


def main(source: str, folder: str) -> None:
    stubs: Any = importlib.import_module("torchgen.gen_backend_stubs")
    parse_all = stubs.parse_native_yaml
    lists = [
        each for each in yaml.safe_load(Path(source).read_text()).values() if type(each) is list
    ]

    def parse_relevant(functions: str, tags: str) -> object:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as part:
            text = Path(functions).read_text(encoding="utf-8")
            part.write(relevant(text, (name for each in lists for name in each)))
            part.flush()
            return parse_all(part.name, tags)

    try:
        stubs.parse_native_yaml = parse_relevant
        stubs.run(source, folder, False)
    except Exception:  # A part may not satisfy the checks of every torchgen. The whole does.
        stubs.parse_native_yaml = parse_all
        stubs.run(source, folder, False)


if __name__ == "__main__":
    main(*sys.argv[1:])
