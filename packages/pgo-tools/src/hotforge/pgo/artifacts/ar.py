"""Reads static libraries, in the `ar` format of GNU and LLVM."""

from collections.abc import Iterator

MAGIC = b"!<arch>\n"

_HEADER_BYTES = 60
_BITCODE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")


def members(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each member's name and content. Raises `ValueError` if the library is damaged."""
    offset, long_names = len(MAGIC), b""
    while offset < len(content):
        header = content[offset : offset + _HEADER_BYTES]
        if header[58:] != b"`\n" or not header[48:58].strip().isdigit():
            raise ValueError("a member's header is damaged")
        name, size = header[:16].rstrip(), int(header[48:58])
        data = content[offset + _HEADER_BYTES : offset + _HEADER_BYTES + size]
        if len(data) < size:
            raise ValueError("it is cut short")
        offset += _HEADER_BYTES + size + size % 2
        if name == b"//":
            long_names = data
        elif name[1:].isdigit() and name.startswith(b"/"):
            yield long_names[int(name[1:]) :].partition(b"/\n")[0], data
        elif name not in (b"/", b"/SYM64/"):
            yield name.removesuffix(b"/"), data


def holds_lto_code(member: bytes) -> bool:
    """Whether an object file holds a compiler's own language, which only that compiler reads."""
    return member.startswith(_BITCODE) or b"\0.gnu.lto_.decls" in member
