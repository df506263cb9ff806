"""Reads and writes static libraries, in the `ar` format of GNU and LLVM."""

from collections.abc import Iterable, Iterator

MAGIC, THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"

_HEADER_BYTES = 60
_BITCODE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")


def members(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each member's name and content. Raises `ValueError` if the library is damaged.

    A thin library has only the paths of its members, whose content is then empty.
    """
    return ((name, data) for name, data in _entries(content) if name not in (b"/", b"/SYM64/"))


def symbols(content: bytes) -> set[bytes]:
    """The names in a library's index."""
    name, index = next(_entries(content), (b"", b""))
    width = {b"/": 4, b"/SYM64/": 8}.get(name)
    return (
        set(index[width * (1 + int.from_bytes(index[:width])) :].split(b"\0")) if width else set()
    )


def without_index(entries: Iterable[tuple[bytes, bytes]]) -> bytes:
    """A library of these members. `ranlib` adds the index, which --whole-archive does not need."""

    def entry(name: bytes, data: bytes) -> bytes:
        header = b"%-16s%-12d%-6d%-6d%-8d%-10d`\n" % (name, 0, 0, 0, 644, len(data))
        return header + data + b"\n" * (len(data) % 2)

    names, parts = b"", []
    for name, data in entries:
        parts.append(entry(b"/%d" % len(names), data))
        names += name + b"/\n"
    return b"".join([MAGIC, entry(b"//", names + b"\n" * (len(names) % 2)), *parts])


def _entries(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    offset, long_names = len(MAGIC), b""
    while offset < len(content):
        header = content[offset : offset + _HEADER_BYTES]
        if header[58:] != b"`\n" or not header[48:58].strip().isdigit():
            raise ValueError("a member's header is damaged")
        name, size = header[:16].rstrip(), int(header[48:58])
        if content.startswith(THIN_MAGIC) and name not in (b"/", b"//", b"/SYM64/"):
            size = 0
        data = content[offset + _HEADER_BYTES : offset + _HEADER_BYTES + size]
        if len(data) < size:
            raise ValueError("it is cut short")
        offset += _HEADER_BYTES + size + size % 2
        if name == b"//":
            long_names = data
        elif name[1:].isdigit() and name.startswith(b"/"):
            yield long_names[int(name[1:]) :].partition(b"/\n")[0], data
        else:
            yield name if name.startswith(b"/") else name.removesuffix(b"/"), data


def holds_lto_code(member: bytes) -> bool:
    """Whether an object file holds a compiler's own language, which only that compiler reads."""
    return member.startswith(_BITCODE) or b"\0.gnu.lto_.decls" in member
