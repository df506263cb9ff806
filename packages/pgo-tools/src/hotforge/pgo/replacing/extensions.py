"""What is sound for a Python extension module, and not for a library.

Python loads a module privately and binds all its symbols at once. So its calls need no PLT, and
nothing that is loaded later can take the place of its own functions.
"""

import re

from hotforge.pgo.artifacts import elf
from hotforge.pgo.recording import linking
from hotforge.pgo.replacing import interface
from hotforge.pgo.replacing.assembly import Recorded
from hotforge.pgo.replacing.hot import Hot, offered_by
from hotforge.pgo.toolchains.base import Toolchain

FLAGS = ("-fno-semantic-interposition", "-fno-plt")
_OF_PYTHON = re.compile(r"_?Py(?!Init_|ModExport_)\w+")
_OPPOSITES = {"-fsemantic-interposition", "-fplt"}


def may_bind_early(recorded: Recorded, hot: Hot, toolchain: Toolchain) -> bool:
    """Whether each call in the wheel's modules would still reach the same definition with `FLAGS`.

    That is so if the wheel has only modules, if none defines what another of its binaries, their
    libraries or Python offer, and if each finds all that it needs there.
    """
    record, wheel = recorded.record, recorded.installed
    if not wheel.is_for_python or toolchain.language != "C" or not hot.sources:
        return False
    if any(flag[0] in _OPPOSITES for unit in record.units for flag in unit.flags):
        return False
    modules = {name: elf.interface(content) for name, content in wheel.binaries().items()}
    for name, module in modules.items():
        link = record.link_of(wheel.content(name))
        if not link or not any(
            each.startswith(("PyInit_", "PyModExport_")) for each in module.defined
        ):
            return False
        traced = linking.trace(record, link)
        libraries = (record.content(path) or b"" for path in traced.libraries)
        shared = set[str]().union(*(offered_by(e) for e in libraries if elf.has_linked_header(e)))
        elsewhere = shared.union(*(each.exports for n, each in modules.items() if n != name))
        own = {each.partition("@")[0] for each in module.exports}
        if own & elsewhere or any(map(_OF_PYTHON.fullmatch, own)):
            return False
        needs = (interface.of(each.content).needed for each in traced.inputs)
        required = {symbol for each in needs for symbol in each} & module.imports - shared
        if not all(_OF_PYTHON.fullmatch(each) or each == "__tls_get_addr" for each in required):
            return False
    return True
