"""The operator YAML: finding it, and checking it with line numbers, which torchgen lacks."""

import re
from pathlib import Path
from typing import Any

import yaml

from hotforge.core.errors import UsageError, suggest

_LISTS = ("supported", "autograd", "symint", "full_codegen")
_KEYS = (*_LISTS, "backend", "cpp_namespace", "class_name", "device_guard", "use_out_as_primary")
_NAME = re.compile(r"[A-Za-z_]\w*(::[A-Za-z_]\w*)*")
_KEYS_WITHOUT_EFFECT = ("non_native", "ir_gen", "extra_headers")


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
            for item in items.value:
                operator = str(item.value)
                if not isinstance(item, yaml.ScalarNode):
                    report(item, "give just the operator's name, such as add.Tensor")
                elif operator not in known:
                    report(item, f"unknown operator {operator!r}; {_hint(operator, known)}")
                elif name != "symint" and listed.setdefault(operator, item) is not item:
                    report(
                        item, f"{operator} is on line {listed[operator].start_mark.line + 1} too"
                    )
        keys.add(name)
    if not values.get("supported") and not problems:
        report(node, "there is no operator under `supported`")
    if problems:
        raise UsageError("\n".join(problems), "correct the file; names are those of torch.ops.aten")
    defaults = {"cpp_namespace": "at_npu::native", "class_name": "NPUNativeFunctions"}
    own = {k: v for k, v in values.items() if v is not None and k not in _KEYS_WITHOUT_EFFECT}
    return defaults | own | {"backend": "PrivateUse1"}


def _hint(operator: str, known: set[str]) -> str:
    stem = operator.removeprefix("aten::").partition(".")[0]
    overloads = {name for name in known if name.partition(".")[0] == stem}
    hint = suggest(operator, overloads or known)
    return hint if len(hint) < 300 else "no operator has a name like it"
