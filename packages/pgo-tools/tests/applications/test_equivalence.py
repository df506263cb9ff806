"""A rebuilt wheel must do all that the published one does. The binaries are real."""

from pathlib import Path

import pytest

import helpers
from hotforge.core import wheelfile
from hotforge.pgo.applications.equivalence import differences
from hotforge.pgo.artifacts.wheel import Wheel

pytestmark = pytest.mark.requires("gcc")

TIFF, INIT = "int tiff(void) { return 1; }", "int PyInit_image(void) { return 0; }"
CALL = "int tiff(void); int PyInit_image(void) { return tiff(); }"


def linked(name, code, *libraries):
    flags = "-shared", "-fPIC", "-nostdlib", f"-Wl,-soname,{name},--no-as-needed", "-o", name
    helpers.output("cc", *flags, *libraries, "-xc", "-", input=code)
    return Path(name).read_bytes()


def wheel(code, library=None, *, bundled=True, module="image.abi3.so", **more):
    members = {f"pic.libs/{library}": linked(library, TIFF)} if library else {}
    extension = linked("image.so", code, *filter(None, [library]))
    members = (members if bundled else {}) | {f"pic/{module}": extension} | more
    members |= {"pic-1.dist-info/METADATA": b"Name: pic\nVersion: 1", "pic-1.dist-info/WHEEL": b""}
    path = Path(f"{len([*Path().glob('*.whl')])}.whl")
    wheelfile.write(path, members, "pic-1.dist-info")
    return Wheel.read(path)


def said(published, built):
    return "; ".join(differences(published, built))


def test_a_rebuild_without_an_optional_library_falls_short():
    published, other = wheel(CALL, "libtiff-0123abcd.so.6.1"), "libtiff-89abcdef.so.5"
    assert "pic/image is built here without libtiff" in said(published, wheel(INIT))
    assert not said(published, wheel(CALL, other, module="image.cpython-311-x86_64-linux-gnu.so"))
    assert "would need libtiff.so.5" in said(published, wheel(CALL, "libtiff.so.5", bundled=False))


def test_a_library_may_be_linked_in_on_one_side_or_named_and_never_used():
    beside, inside = wheel(CALL, "libtiff-0123abcd.so.6"), wheel(TIFF + CALL)
    assert (said(beside, inside), said(inside, beside)) == ("", "")
    assert not said(wheel(INIT, "libtiff-0123abcd.so.6"), wheel(INIT))


def test_exports_modules_and_data_must_stay():
    bare = wheel(INIT)
    assert "does not export tiff" in said(wheel(f"{TIFF + INIT} int __pyx_main;"), bare)
    assert "does not build pic/webp" in said(wheel(INIT, module="webp.abi3.so"), bare)
    with_files = wheel(INIT, **{"pic/table.dat": b"1", "pic/image.c": b"1"})
    assert said(with_files, bare) == "it lacks pic/table.dat, which the published one has"
