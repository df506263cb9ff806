from pathlib import Path

import pytest

import helpers
from hotforge.pgo.artifacts import licences

TEXTS = Path("/usr/share/common-licenses")


@pytest.fixture
def debian():
    TEXTS.is_dir() or helpers.lacking("Debian's licence texts")


def test_the_lgpl_is_told_from_licences_that_mention_it(debian):
    found = {path.name for path in TEXTS.iterdir() if licences.has_lgpl([path.read_bytes()])}
    assert found == {path.name for path in TEXTS.glob("LGPL*")} != set()


def test_licence_files_are_found_by_their_usual_names():
    names = ["COPYING.LIB", "License", "LICENSES/MIT.txt", "NOTICE.md", "MIT-LICENSE"]
    for name in [*names, "license.c", "README", "debian/copyright"]:
        helpers.script(f"library/{name}", name)
    assert sorted(licences.in_source(Path("library"))) == sorted(names)
    helpers.script("packaged/debian/copyright", "")
    assert [*licences.in_source(Path("packaged"))] == ["copyright"]


def test_an_installed_library_brings_its_packages_terms_and_the_texts_that_they_cite(debian):
    found = licences.of_installed(helpers.output("cc", "-print-file-name=libc.so.6"))
    assert found["LGPL-2.1"] == (TEXTS / "LGPL-2.1").read_bytes()
    assert b"GNU C Library" in found["copyright"]
    assert not licences.of_installed(str(helpers.script("libmine.so", "")))
