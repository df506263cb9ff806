"""Reads from a binary's machine code how much stack each function takes, and what it calls."""

import functools
import io
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import capstone
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from hotforge.pgo.artifacts import objects
from hotforge.pgo.artifacts.symbols import Functions

Instruction = tuple[int, int, str, str]
"""Its address, size, mnemonic and operands, as capstone gives them."""

_RELOCATION = struct.Struct("<QIIq")
_NUMBER = re.compile(r"-?0x[0-9a-f]+|-?\b\d+\b")
_PAGE, _X86_64, _MAX_BYTES_TO_CLEAR = 4096, 62, 256
_FILLS = {"memset", "bzero", "__memset_chk"}
_STORE = re.compile(
    r"(?!cmp|test|nop|call|jmp|push)[\w ]+ ptr (\w+:)?\[(?!rsp)[^]]*\],|st[rpu].*\[(?!sp)"
)
_TESTS_RESULT = re.compile(r"(test|cmp) (.*, )?([er]ax|al)\b")
_WIDE_STORE = re.compile(r"mmword|stos|stp|str q")


@dataclass
class Code:
    """One function. What it refers to is an address, which may be that of a slot in the GOT."""

    frame: int = 0
    """The bytes by which a call from it is deeper than the call of it."""
    calls: set[int | None] = field(default_factory=set)
    """None stands for a call through a pointer."""
    last_calls: set[int | None] = field(default_factory=set)
    """The calls that may be its last act, since nothing is seen to use their result or follow."""
    jumps: set[int | None] = field(default_factory=set)
    """Calls that it makes after it has left its frame, and jumps to its other parts."""
    addresses: set[int] = field(default_factory=set)
    """The addresses that it takes."""


@dataclass(frozen=True)
class Binary:
    functions: dict[int, Code]
    names: dict[int, str]
    """The function at each address, also for the GOT slots and PLT stubs that lead to one."""
    pointed_to: set[int]
    """The addresses that the binary's data holds."""


def read(content: bytes) -> Binary | None:
    """None for a binary without a symbol table, or for another processor than x86-64 or AArch64."""
    binary = ELFFile(io.BytesIO(content))
    if binary["e_machine"] not in _MACHINES or not binary.get_section_by_name(".symtab"):
        return None
    architecture, mode, scan = _MACHINES[binary["e_machine"]]
    decoder, symbols = capstone.Cs(architecture, mode), Functions(content)
    decoder.skipdata = True
    functions, names = {}, {}
    for address, offset, size, name in symbols.listed():
        if size and address not in functions:
            functions[address] = scan(decoder.disasm_lite(content[offset : offset + size], address))
            names[address] = name
    slots, pointers = _relocations(binary, names)
    is_module = any(n.startswith("PyInit_") for n in names.values()) and b"__pyx" not in content
    pointed_to = {
        address
        for place, address in pointers.items()
        if not (is_module and _is_python_method(content, symbols, place, pointers))
    }
    for section in binary.iter_sections():
        if section.name.startswith(".plt"):
            data, start = section.data(), section["sh_addr"]
            step = section["sh_entsize"] or 16
            for offset in range(0, len(data), step):
                stub = scan(decoder.disasm_lite(data[offset : offset + step], start + offset))
                for slot in slots.keys() & {*stub.jumps, *stub.addresses}:
                    names[start + offset] = slots[slot]
        elif section.name.startswith((".data", ".rodata")) and binary["e_type"] == "ET_EXEC":
            data = section.data()
            pointed_to.update(memoryview(data[: len(data) // 8 * 8]).cast("Q"))
    return Binary(functions, slots | names, pointed_to)


def _is_python_method(
    content: bytes, symbols: Functions, place: int, pointers: dict[int, int]
) -> bool:
    """Whether it lies between a name and flags, as in a PyMethodDef.

    Only the interpreter calls such a function, and limits the depth. Cython calls its own.
    """
    flags = int.from_bytes(content[(offset := symbols.offset_of(place + 8)) : offset + 8], "little")
    return place - 8 in pointers and place + 8 not in pointers and 0 < flags < 0x400


def _relocations(binary: ELFFile, names: dict[int, str]) -> tuple[dict[int, str], dict[int, int]]:
    """The function that each slot of the GOT leads to, and the address at each other place."""
    table = binary.get_section_by_name(".dynsym")
    symbols = list(table.iter_symbols()) if isinstance(table, SymbolTableSection) else []
    tables = [
        range(each["sh_addr"], each["sh_addr"] + each["sh_size"])
        for each in binary.iter_sections()
        if each.name.startswith(".got")
    ]
    slots, pointers = {}, {}
    for section in filter(None, map(binary.get_section_by_name, (".rela.dyn", ".rela.plt"))):
        for place, _, number, addend in _RELOCATION.iter_unpack(section.data()):
            address = symbols[number]["st_value"] if number else addend
            if any(place in each for each in tables):
                slots[place] = names.get(address) or (symbols[number].name if number else "")
            else:
                pointers[place] = address
    return slots, pointers


def _last_number(operands: str) -> int:
    return int(numbers[-1], 0) if (numbers := _NUMBER.findall(operands)) else 0


def _scan_x86_64(instructions: Iterable[Instruction]) -> Code:
    code, pushed, probed, reserved, since_epilogue = Code(), set[str](), 0, 0, 99
    in_register, summed, last_call = dict[str, int](), "", list[int | None]()
    for address, size, mnemonic, operands in instructions:
        since_epilogue += 1
        target = None
        if "[rip" in operands:
            distance = _last_number(
                operands.partition("[rip")[2].partition("]")[0].replace(" ", "")
            )
            target = address + size + distance
        elif operands.startswith("0x"):
            target = int(operands, 0) if " " not in operands else None
        if last_call and ("ret" in mnemonic or "jmp" in mnemonic or mnemonic[0] == "j"):
            code.last_calls.add(last_call.pop())
        elif last_call and _goes_on_working(f"{mnemonic} {operands}"):
            last_call = []
        if mnemonic.endswith("call"):
            code.calls.update(last_call := [target or in_register.get(operands)])
        elif mnemonic.endswith("jmp") or mnemonic[0] == "j":
            # A jump through a pointer is a switch if it stays in the frame, or goes to a sum.
            has_left = since_epilogue <= 4 or not (pushed or reserved)
            if target or (has_left and operands != summed):
                code.jumps.add(target)
        elif mnemonic == "push":
            pushed.add(operands if operands[0] == "r" else "")
        elif mnemonic in ("pop", "leave"):
            since_epilogue = 0
        elif operands.startswith(("rsp, ", "r11, [rsp - ")) and mnemonic in ("sub", "add", "lea"):
            amount = _last_number(operands)
            if mnemonic == "add":
                since_epilogue, amount = 0, -amount
            elif mnemonic == "lea" and operands[1] == "s":
                continue
            # Stack probes take a page at a time, in a row or in a loop that ends at r11.
            probed += amount if amount == _PAGE else 0
            reserved = max(reserved, amount if amount != _PAGE else 0)
        elif mnemonic == "sub" and operands.startswith("r11, 0x") and operands.endswith("000"):
            probed += _last_number(operands)
        elif mnemonic == "lea" and target:
            code.addresses.add(target)
        elif mnemonic == "mov" and target and not operands.startswith(("qword", "dword")):
            in_register[operands.partition(",")[0]] = target
            code.addresses.add(target)
        elif mnemonic == "mov" and ", 0x" in operands:
            code.addresses.add(_last_number(operands))
        summed = operands.partition(",")[0] if mnemonic == "add" else ""
    code.frame = 8 + 8 * len(pushed) + probed + reserved
    return code


def _goes_on_working(instruction: str) -> bool:
    is_store = _STORE.match(instruction) and "[rbp" not in instruction
    return bool(is_store or _TESTS_RESULT.match(instruction))


def _scan_aarch64(instructions: Iterable[Instruction]) -> Code:
    code, reserved, pages = Code(), set(), dict[str, int]()
    for _, _, mnemonic, operands in instructions:
        if mnemonic in ("bl", "blr"):
            code.calls.add(_last_number(operands) if mnemonic == "bl" else None)
        elif mnemonic == "b" or (mnemonic == "br" and operands in ("x16", "x17")):
            code.jumps.add(_last_number(operands) if mnemonic == "b" else None)
        elif mnemonic == "sub" and ", sp, #" in operands:  # A loop of stack probes ends there.
            amount, _, shift = operands.partition("#")[2].partition(", lsl #")
            reserved.add(int(amount, 0) << int(shift or 0))
        elif "[sp, #-" in operands and operands.endswith("!"):
            reserved.add(-_last_number(operands))
        elif mnemonic == "adrp":
            pages[operands.partition(",")[0]] = _last_number(operands)
        elif (
            mnemonic in ("add", "ldr")
            and (base := operands.replace("[", "").split(", ")[1]) in pages
        ):
            code.addresses.add(pages[base] + _last_number(operands))
    code.frame, code.last_calls = sum(reserved), code.calls
    return code


_MACHINES: dict[str, tuple[int, int, Callable[[Iterable[Instruction]], Code]]] = {
    "EM_X86_64": (capstone.CS_ARCH_X86, capstone.CS_MODE_64, _scan_x86_64),
    "EM_AARCH64": (capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM, _scan_aarch64),
}


def functions_that_only_clear(content: bytes) -> Iterator[str]:
    """An object's global functions that only fill memory, such as one that wipes a key."""
    try:
        sections = objects.sections(content)
    except ValueError:
        return
    symbols, is_x86 = objects.symbols(content, sections), content[18] == _X86_64
    decoder = capstone.Cs(*_MACHINES["EM_X86_64" if is_x86 else "EM_AARCH64"][:2])
    relocations = functools.cache(lambda n: [*objects.relocations(content, sections, n)])
    for each in symbols:
        is_global = each.kind == objects.FUNCTION and each.binding == objects.GLOBAL
        if not is_global or not each.section or each.size > _MAX_BYTES_TO_CLEAR:
            continue
        place = range(each.value, each.value + each.size)
        used = {symbols[r.symbol].name for r in relocations(each.section) if r.offset in place}
        code = objects.data_of(content, sections[each.section])[place.start : place.stop]
        stores = [
            f"{mnemonic} {operands}"
            for _, _, mnemonic, operands in decoder.disasm_lite(code, 0)
            if _STORE.match(f"{mnemonic} {operands}")
        ]
        is_wide = used or any(map(_WIDE_STORE.search, stores))
        if is_wide and used <= _FILLS and all(map(_is_of_zeros(decoder, code), stores)):
            yield each.name


def _is_of_zeros(decoder: capstone.Cs, code: bytes) -> Callable[[str], bool]:
    """Tells whether a store is of zero, or of a register that the function sets to zero."""
    zeros = {"0", "xzr", "wzr"}
    for _, _, mnemonic, operands in decoder.disasm_lite(code, 0):
        first, *rest = operands.split(", ")
        if "xor" in mnemonic and {*rest} == {first}:
            zeros |= {first, f"r{first[1:]}", f"y{first[1:]}", f"z{first[1:]}"}
        elif mnemonic == "movi" and rest[0] == "#0":
            zeros.add(f"q{first[1:].partition('.')[0]}")
    return lambda store: bool(zeros.intersection(re.split(r",? ", re.sub(r"\[.*\]", "", store))))
