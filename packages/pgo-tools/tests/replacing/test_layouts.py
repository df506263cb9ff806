"""Two compilers' views of a source differ only if its structures do."""

import random

import pytest

from hotforge.pgo.replacing import layouts

TYPES = ("int", "long", "char *", "double")


def text(fields, body="return 1;", attribute="", system="struct s { int x; };"):
    members = " ".join(f"{kind} m{n};" for n, kind in enumerate(fields))
    return (
        f'# 1 "/usr/include/s.h" 1 3\n{system}\n# 2 "a.c" 2\n'
        f"int f(void) {{ {body} }}\nstruct {attribute} record {{ {members} }};\n"
    ).encode()


@pytest.mark.parametrize("seed", range(20))
def test_only_a_change_of_layout_shows(seed):
    rng = random.Random(seed)
    fields = rng.choices(TYPES, k=rng.randrange(1, 9))
    found = layouts.types(text(fields))
    assert len(found) == 1
    assert layouts.types(text(fields, body='{ puts("}"); } return 2;')) == found
    assert layouts.types(text(fields, attribute="__attribute__((unused))")) == found
    assert layouts.types(text(fields, system="struct s { long y; };")) == found
    assert layouts.types(text(fields, attribute="__attribute__((packed))")) != found
    fields[rng.randrange(len(fields))] = "short"
    assert layouts.types(text(fields)) != found
