"""Fills in the templates of the exported scripts, in which every value is quoted for the shell."""

import os
import shlex
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

import jinja2


def render(name: str, facts: Mapping[str, object]) -> bytes:
    return os.fsencode(_environment().get_template(f"{name}.jinja").render(facts))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        undefined=jinja2.StrictUndefined,
        comment_start_string="{##",
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "word": shlex.quote,
        "words": shlex.join,
        "assignments": lambda values: " ".join(f"{n}={shlex.quote(v)}" for n, v in values.items()),
        "link_arg": "-Clink-arg={}".format,
        "one_of": lambda words: _patterns("{}", words),
        "ending": lambda words: _patterns("*{}", words),
        "containing": lambda words: _patterns("*{}*", words),
        "starting": lambda words, then: _patterns("{}" + then + "*", words),
        "without_lto": lambda flags: [flag for flag in flags if not flag.startswith("-flto")],
        "not_for_c": lambda flags: [flag for flag in flags if not flag.startswith("-Wno-error=")],
    }
    return environment


def _patterns(form: str, words: Iterable[str]) -> str:
    """The alternatives of one branch of a `case`."""
    return " | ".join(form.format(shlex.quote(word)) for word in sorted(words))
