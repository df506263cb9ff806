"""The compiler of a back end, and its flags."""

import json
import os
import shlex
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from hotforge import probes
from hotforge.core import CommandError, MissingError, UsageError, cache, process
from hotforge.core.errors import raise_missing
from hotforge.npu_build.compiling import runner, state
from hotforge.npu_build.switches import switch
from hotforge.npu_build.target import Target, script
from hotforge.probes.internal_api import Unknown, compilers, numbers

_WARNINGS = ("-Wno-sign-compare", "-Wno-deprecated-declarations", "-Wno-return-type")
_CLANG_WARNINGS = ("-Wno-macro-redefined", "-Wno-return-std-move")


@dataclass(frozen=True)
class Toolchain:
    launcher: tuple[str, ...]
    """A program such as ccache, which comes before the compiler."""
    driver: tuple[str, ...]
    compile_flags: tuple[str, ...]
    """The flags that follow torch's own. Those from the environment come last."""
    link_flags: tuple[str, ...]


def torch_flags(target: Target) -> list[str]:
    """Return the C++ standard, the definitions and the ABI flag that torch's own builder passes."""
    problem = f"cannot learn the compiler flags of torch {target.torch.version} from its builder"
    fix = f"make `import setuptools, torch.utils.cpp_extension` work in {target.executable}"

    def fill(folder: Path) -> None:
        argv = [target.executable, script("describe.py"), "flags"]
        try:
            finished = process.run(argv, cwd=folder, env=target.environment()).check("asking it")
        except CommandError as error:
            raise MissingError(f"{problem}: {error.cause}", fix) from None
        flags = json.loads(finished.stdout.splitlines()[-1])
        if not any(flag.startswith("-std=") for flag in flags):
            raise MissingError(f"{problem}: it names no C++ standard", "use another torch release")
        (folder / "flags.json").write_text(json.dumps(flags))

    key = cache.key(state.identities(target.torch.identifying_files()), state.identity(__file__))
    with cache.opened() as store:
        return list(json.loads((store.entry("torch-flags", key, fill) / "flags.json").read_text()))


def find(target: Target) -> Toolchain:
    host, words = probes.Host(), _words("CXX") or _words("CC") or ["c++"]
    programs = list(takewhile(lambda word: not word.startswith("-"), words)) or ["c++"]
    problems = []
    if not (path := host.which(programs[-1])):
        fix = "install g++, or correct CC and CXX"
        problems.append(MissingError(f"there is no compiler {programs[-1]!r}", fix))
    if not Path(target.include, "Python.h").exists():
        fix = "install Python's headers"
        problems.append(MissingError(f"there is no Python.h in {target.include}", fix))
    try:
        runner.find_ninja()
    except MissingError as error:
        problems.append(error)
    raise_missing(problems)
    assert path
    try:
        compiler = compilers.examine(host, path).value
    except Unknown as why:
        raise MissingError(*why.args) from None
    assert compiler
    driver = path if "++" in os.path.basename(path) else compiler.cxx or path
    debug = ["-O0", "-g"] if switch("DEBUG") else []
    flags = ["-fPIC", *(debug or ["-O2", "-DNDEBUG"]), *_WARNINGS]
    if compiler.family == "clang":
        flags += _CLANG_WARNINGS
    for folder in (*target.torch.include_dirs(), target.include):
        flags += ["-isystem", str(folder)]
    user_flags = [*_words("CPPFLAGS"), *(_words("CXXFLAGS") or _words("CFLAGS"))]
    link = [*debug, *user_flags, *_words("LDFLAGS"), "-lstdc++"]
    return Toolchain(
        launcher=tuple(programs[:-1] or filter(None, [host.which("ccache")])),
        driver=(driver, *words[len(programs) :]),
        compile_flags=(*flags, *user_flags),
        link_flags=(*_fast_linker(compiler, [*words, *link]), *link),
    )


def _words(variable: str) -> list[str]:
    try:
        words = shlex.split(os.environ.get(variable, ""))
    except ValueError as problem:
        raise UsageError(f"cannot read {variable}: {problem}", "correct its quotes") from None
    return [word for word in words if word != "-Wstrict-prototypes"]


def _fast_linker(compiler: compilers.Compiler, flags: list[str]) -> list[str]:
    if any(flag.startswith(("-fuse-ld", "-flto")) for flag in flags):
        return []
    linkers = probes.probe("linkers").value
    supports_mold = compiler.family == "clang" or numbers(compiler.version) >= (12, 1)
    if linkers and linkers.mold and supports_mold:
        return ["-fuse-ld=mold"]
    return ["-fuse-ld=lld"] if linkers and linkers.lld else []
