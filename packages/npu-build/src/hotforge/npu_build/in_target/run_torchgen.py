"""Generates a back end's bindings with torchgen: `run_torchgen.py YAML FOLDER`."""

from __future__ import annotations

import importlib
import json
import re
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml


def relevant(native_functions: str, operators: Iterable[str]) -> str:
    """Return the entries of those operators' families: torchgen takes seconds to parse all."""

    def family(name: str) -> str:
        return re.sub(r"(_functional|_copy)$", "", name.partition(".")[0].strip("_"))

    entries: dict[str, list[tuple[int, str]]] = {}
    for index, entry in enumerate(re.split(r"(?m)^(?=- func:)", native_functions)[1:]):
        name = entry.partition(":")[2].strip().partition("(")[0]
        entries.setdefault(family(name), []).append((index, entry))
    pending, kept = [*map(family, operators)], []
    while pending:
        found = entries.pop(pending.pop(), [])
        kept += found
        for _, entry in found:
            pending += map(family, re.findall(r"structured_delegate: *([\w.]+)", entry))
    return "".join(entry for _, entry in sorted(kept))


def place_in_checkout(stubs: Any, root: Path) -> None:
    """Lay out `root` as PyTorch's source tree, the only place where torchgen 2.6 finds its data."""
    (root / "aten").mkdir()
    (root / "aten/src").symlink_to(Path(stubs.__file__).absolute().with_name("packaged"))
    stubs.__file__ = str(root / "torchgen/gen_backend_stubs.py")


def main(source: str, folder: str) -> None:
    stubs: Any = importlib.import_module("torchgen.gen_backend_stubs")
    parse_all = stubs.parse_native_yaml
    values = yaml.safe_load(Path(source).read_text())
    custom = values.pop("custom", None)
    if custom is not None:  # torchgen refuses the key.
        source = str(Path(source).with_name("without-custom.json"))
        Path(source).write_text(json.dumps(values))
    lists = [each for each in values.values() if isinstance(each, list)]

    def parse_relevant(functions: str, tags: str) -> object:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as part:
            text = Path(functions).read_text(encoding="utf-8")
            part.write(relevant(text, (name for each in lists for name in each)))
            part.flush()
            return parse_all(part.name, tags)

    with tempfile.TemporaryDirectory() as checkout:
        place_in_checkout(stubs, Path(checkout))
        try:
            stubs.parse_native_yaml = parse_relevant
            stubs.run(source, folder, False)
        except Exception:  # A part may not satisfy the checks of every torchgen. The whole does.
            stubs.parse_native_yaml = parse_all
            stubs.run(source, folder, False)
    if custom:
        add_custom_operators(custom, values, Path(folder))


def add_custom_operators(entries: list[dict[str, Any]], values: dict[str, Any], out: Path) -> None:
    """Declare the operators beside the others, and register them as `torch.ops.npu`."""
    model = importlib.import_module("torchgen.model")
    signatures = importlib.import_module("torchgen.api.types").DispatcherSignature
    parametrize = importlib.import_module("torchgen.local").parametrize
    owner = f"{values['cpp_namespace']}::{values['class_name']}"
    declarations, registrations = [], []
    for entry in entries:
        schema = model.FunctionSchema.parse(entry["func"])
        name = str(schema.name.name) + ("_out" if schema.is_out_fn() else "")
        arguments = schema.schema_order_arguments()
        # Without a tensor argument, the dispatcher cannot tell which device is meant.
        has_tensor = any(each.type.is_tensor_like() for each in arguments)
        default = {"PrivateUse1" if has_tensor else "CompositeExplicitAutograd": name}
        registrations.append(f"  m.def({json.dumps(entry['func'])});")
        with parametrize(
            use_const_ref_for_mutable_tensors=False, use_ilistref_for_tensor_lists=False
        ):
            signature = signatures.from_schema(schema)
            for keys, kernel in entry.get("dispatch", default).items():
                declarations.append(f"static {signature.decl(kernel)};\n")
                pointer = f"static_cast<{signature.ptr_type()}>(&{owner}::{kernel})"
                for key in re.findall(r"\w+", keys.replace("NPU", "PrivateUse1")):
                    function = f"torch::dispatch(c10::DispatchKey::{key}, {pointer})"
                    registrations.append(f'  m.impl("{schema.name}", {function});')
    header = out / "PrivateUse1NativeFunctions.h"
    before, end, after = header.read_text().rpartition("};")
    header.write_text(before + "".join(dict.fromkeys(declarations)) + end + after)
    template = Path(__file__).with_name("RegisterCustom.cpp.in").read_text()
    (out / "RegisterCustom.cpp").write_text(template.replace("@BODY@", "\n".join(registrations)))


if __name__ == "__main__":
    main(*sys.argv[1:])
