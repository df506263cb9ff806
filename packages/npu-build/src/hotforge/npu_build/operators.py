"""Reads the operator YAML, and reports its mistakes with line numbers, which torchgen lacks."""

import logging
import re
from pathlib import Path
from typing import Any

import yaml

from hotforge.core.errors import UsageError, suggest

_LISTS = ("supported", "autograd", "symint", "full_codegen", "custom")
_KEYS = (*_LISTS, "backend", "cpp_namespace", "class_name", "device_guard", "use_out_as_primary")
_NAME = re.compile(r"[A-Za-z_]\w*(::[A-Za-z_]\w*)*")
_KEYS_WITHOUT_EFFECT = ("non_native", "ir_gen", "extra_headers")

_log = logging.getLogger(__name__)


def known_in(native_functions: str) -> set[str]:
    generated = " ".join(re.findall(r"^ +autogen: *([^#\n]+)", native_functions, re.MULTILINE))
    listed = re.findall(r"^- func: *([\w.]+)\(", native_functions, re.MULTILINE)
    return {*listed, *re.findall(r"[\w.]+", generated)}


def read(path: Path, known: set[str]) -> dict[str, Any]:
    try:
        node = yaml.compose(data := path.read_bytes(), yaml.SafeLoader)
        values = yaml.safe_load(data)
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(
            f"cannot read {path}: {error}", "correct it, and save it as UTF-8"
        ) from None
    if not isinstance(node, yaml.MappingNode):
        raise UsageError(f"{path} lists no operators", "give it the keys backend and supported")
    problems, keys, listed = [], set(), dict[str, yaml.Node]()
    ignored: set[str] = set()

    def report(at: yaml.Node, what: str) -> None:
        problems.append(f"{path}:{at.start_mark.line + 1}: {what}")

    for key, items in node.value:
        name = str(key.value)
        if name not in _KEYS + _KEYS_WITHOUT_EFFECT:
            report(key, f"unknown key {name!r}; {suggest(name, _KEYS)}")
        elif name in keys:
            report(key, f"{name} is given twice")
        elif name in ("cpp_namespace", "class_name") and not _NAME.fullmatch(str(values[name])):
            report(key, f"{name} must be a C++ name")
        elif name in _LISTS and values[name] and not isinstance(items, yaml.SequenceNode):
            report(key, f"{name} must be a list, with `- ` before each operator")
        elif name in _LISTS and values[name]:
            entries, values[name] = values[name], []
            for item, entry in zip(items.value, entries, strict=True):
                options = entry if isinstance(entry, dict) else {"func": entry}
                if not isinstance(function := options.get("func"), str):
                    report(
                        item, "give the operator's name, such as add.Tensor, or `func:` and that"
                    )
                    continue
                operator = function.partition("(")[0].strip()
                if name == "custom" and "->" not in function:
                    report(item, "give a whole schema, such as `func: twice(Tensor x) -> Tensor`")
                elif name != "custom" and operator not in known:
                    report(item, f"unknown operator {operator!r}; {_hint(operator, known)}")
                elif name != "symint":
                    qualified = f"npu::{operator}" if name == "custom" else operator
                    if (first := listed.setdefault(qualified, item)) is not item:
                        report(item, f"{operator} is on line {first.start_mark.line + 1} too")
                used = ("func", "dispatch") if name == "custom" else ("func",)
                ignored.update(str(option) for option in options if option not in used)
                values[name].append(options if name == "custom" else operator)
        keys.add(name)
    if not values.get("supported") and not problems:
        report(node, "there is no operator under `supported`")
    if problems:
        raise UsageError("\n".join(problems), "correct the file; names are those of torch.ops.aten")
    if ignored:
        _log.warning("%s: torchgen has no use for %s", path, ", ".join(sorted(ignored)))
    defaults = {"cpp_namespace": "at_npu::native", "class_name": "NPUNativeFunctions"}
    own = {k: v for k, v in values.items() if v is not None and k not in _KEYS_WITHOUT_EFFECT}
    return defaults | own | {"backend": "PrivateUse1"}


def _hint(operator: str, known: set[str]) -> str:
    stem = operator.removeprefix("aten::").partition(".")[0]
    overloads = {name for name in known if name.partition(".")[0] == stem}
    hint = suggest(operator, overloads or known)
    return hint if len(hint) < 300 else "no operator has a name like it"
