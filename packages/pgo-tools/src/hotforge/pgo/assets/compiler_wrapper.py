"""Stands in for the compiler during a build: `compiler_wrapper.py CONFIG LANGUAGE ARGS...`.

It adds the stage's flags and records each compilation and link. Both compilers work file names
into the identity of functions, and gcc names profile files after objects, so it also spells every
path in the workspace the same way in every build.
"""

import glob
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from typing import Any

C_SUFFIXES = (".c", ".i")
CXX_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".cp", ".C", ".CPP", ".ii")
FORTRAN_SUFFIXES = (".f", ".for", ".ftn", ".fpp", ".f77", ".f90", ".f95", ".f03", ".f08")
SOURCE_SUFFIXES = (*C_SUFFIXES, *CXX_SUFFIXES, *FORTRAN_SUFFIXES, *map(str.upper, FORTRAN_SUFFIXES))
HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx")
INCLUDES = ("-isystem", "-iquote", "-idirafter", "-include", "-imacros", "-I")
TAKES_VALUE = {*INCLUDES, "-o", "-x", "-D", "-U", "-L", "-l", "-u", "-z", "-T", "-B", "-MF", "-MT"}
TAKES_VALUE |= {"-MQ", "-Xlinker", "-Xassembler", "-Xpreprocessor", "-Xclang", "-mllvm", "--param"}
TAKES_VALUE |= {"-target", "-isysroot", "--sysroot", "-include-pch", "-arch", "-J"}
NO_CODE = {"-E", "-M", "-MM", "-fsyntax-only", "--version", "-###"}
NO_LINK = {"-c", "-S", "-r"}
NO_FINAL_LINK = {*NO_LINK, "-nostdlib", "-nodefaultlibs"}
LINK_VARIABLES = ("PATH", "LIBRARY_PATH", "LD_LIBRARY_PATH", "CPATH", "SOURCE_DATE_EPOCH", "PWD")
STATIC = {"-static", "--static", "-static-pie"}
STRIPS = re.compile(r"-s|-Wl,(-s|-S|--?strip-(all|debug))")
CONFIGURE_TEST = re.compile(
    r"(^|/)(conftest\.|CMakeFiles/(CMakeTmp|CMakeScratch|\d)|meson-private/)"
)
TEMPORARY = re.compile(r"^tmp/[^/]+|\.mesonpy-\w+|(?<=\.p/)[0-9a-f]{40}(?=_)")
"""Parts of a path that differ between builds. The last is Meson's digest of a long folder name."""


class Call:
    """A compiler's arguments, with workspace paths made relative."""

    def __init__(self, args: list[str], root: str) -> None:
        self.root = root
        self.args: list[str] = []
        self.sources: list[str] = []
        self.has_inputs = self.is_cxx = self.is_header = False
        self.output = language = ""
        remaining = iter(expand(args))
        for arg in remaining:
            if arg in TAKES_VALUE:
                value = next(remaining, "")
                self.output = value if arg == "-o" else self.output
                language = value if arg == "-x" else language
                self.args += [arg, self.relative(value) if arg in INCLUDES else value]
            elif arg.startswith("-") and arg != "-":
                flag = next((each for each in INCLUDES if arg.startswith(each)), "")
                language = arg[2:] if arg.startswith("-x") else language
                self.args.append(flag + self.relative(arg[len(flag) :]))
            else:
                self.has_inputs = True
                self.is_header |= language.endswith("-header") or arg.endswith(HEADER_SUFFIXES)
                if language in ("c", "c++") or arg.endswith(SOURCE_SUFFIXES):
                    self.is_cxx |= language == "c++" or arg.endswith(CXX_SUFFIXES)
                    self.sources.append(self.relative(arg))
                    self.args.append(self.sources[-1])
                else:
                    self.args.append(arg)

    def relative(self, path: str) -> str:
        return os.path.relpath(os.path.realpath(path)) if path.startswith(self.root + "/") else path

    def unit(self) -> tuple[str, str]:
        """Two parts of a stable name: one for the files, one for the flags that select code."""
        paths = [os.path.relpath(path, self.root) for path in (*self.sources, self.output or ".")]
        for root in (self.root, self.root.replace("/", "_")):  # Meson names objects in that way.
            paths = [path.replace(root, "") for path in paths]
        places = [TEMPORARY.sub("*", path) for path in paths]
        flags = [arg for arg in self.args if arg.startswith(("-D", "-U", "-m", "-O", "-std"))]
        stem = re.sub(r"[^A-Za-z0-9_]", "_", os.path.basename(places[0]))[:40]
        return f"{stem}-{digest(places)}-", digest([f.replace(self.root, "") for f in flags])


def expand(args: list[str], *, links_too: bool = False) -> list[str]:
    """Read response files that hold sources. Those of a link may be too long to spell out."""
    result = []
    for arg in args:
        words = []
        if arg.startswith("@") and os.path.isfile(arg[1:]):
            with open(arg[1:], "rb") as stream:
                words = shlex.split(os.fsdecode(stream.read()))
        is_link = not any(w.endswith(SOURCE_SUFFIXES) or w[:2] == "-I" for w in words)
        result += expand(words) if words and (links_too or not is_link) else [arg]
    return result


def digest(words: list[str]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(words))).hexdigest()[:10]


def name_for_gcc(call: Call, profile: str | None) -> tuple[str, list[str]]:
    """The prefix of this call's .gcda files, and the flags that make gcc use it."""
    place, variant = call.unit()
    if profile:
        # A macro may hold the build's time. One variant in the profile leaves no doubt.
        found = [name[len(place) :] for name in os.listdir(profile) if name.startswith(place)]
        variants = {name[: len(variant)] for name in found}
        if len(variants) == 1:
            variant = variants.pop()
        elif variant not in variants:
            return "", []
    name = place + variant
    naming = ["-dumpdir", "", "-dumpbase", name]
    return name, [*naming, f"-frandom-seed={name}", f"-fprofile-prefix-path={os.getcwd()}"]


def append(path: str, record: object) -> None:
    with open(path, "ab", buffering=0) as records:
        records.write(json.dumps(record).encode() + b"\n")


def main(config: dict[str, Any], language: str, args: list[str]) -> int:
    compiler = config["compilers"][language]
    if compiler is None:
        sys.exit(f"hotforge: {config['no_cxx']}")
    # Without this folder on PATH, a ccache that poses as the compiler finds the real one.
    path = [each for each in os.environ["PATH"].split(":") if each != config["bin"]]
    env = {**os.environ, "PATH": ":".join(path), "PWD": os.getcwd(), "LC_ALL": "C"}
    call = Call(args, config["root"])
    if not call.has_inputs:
        os.execve(compiler, [compiler, *args], env)
    inputs = [os.path.abspath(path) for path in (*call.sources, call.output) if path]
    is_test = any(CONFIGURE_TEST.search(os.path.relpath(path, config["root"])) for path in inputs)
    # Under LTO, clang writes its own language where a build may look for assembly or an object.
    if "-S" in call.args or (is_test and "-c" in call.args):
        for key in ("flags", "codegen_flags"):
            config[key] = [flag for flag in config[key] if not flag.startswith("-flto")]
    links = not NO_FINAL_LINK.intersection(call.args) and bool(call.sources or not call.is_header)
    links = links and not NO_CODE.intersection(call.args)
    before = [flag for flag in config["default_flags"] if links or not flag.startswith("-Wl,")]
    before += config["inherited"]["c++" if call.is_cxx else language]
    if NO_CODE.intersection(call.args):
        # CMake compiles the Fortran that it has preprocessed, with the file names in that.
        spelt = call.args if language == "fortran" else args
        os.execve(compiler, [compiler, *before, *spelt, *config["flags"]], env)

    if is_test:
        # What the build finds out about the compiler must not depend on the stage.
        os.execve(compiler, [compiler, *before, *args, *config["flags"]], env)

    name, after = "", list(config["profile_flags"])
    if config["name_profile_files"] and call.sources:
        name, naming = name_for_gcc(call, config["profile"])
        after = after + naming if name else []
    if config["profile"] and after and "-w" in call.args + before:
        # -w would hide the warnings that tell of a missed profile.
        before, call.args = (
            [arg for arg in each if arg != "-w" and not arg.startswith("-Werror")]
            for each in (before, call.args)
        )
    if call.sources or call.is_header or links:  # Hand-written assembly stays as it is.
        after += config["codegen_flags"]
    after += config["reproducible_flags"]
    if links:
        after += config["link_flags"]
        if config["run_path"] and not STATIC.intersection(call.args):
            after.append(f"-Wl,-rpath,{config['run_path']}")
        if config["strip_deferred"] and any(map(STRIPS.fullmatch, call.args)):
            call.args = [arg for arg in call.args if not STRIPS.fullmatch(arg)]
            open(config["strip_deferred"], "w").close()
    elif "-nodefaultlibs" in call.args and not NO_LINK.intersection(call.args):  # As rustc links.
        after += config["bare_link_flags"]
    command = [compiler, *before, *call.args, *config["flags"], *after]
    if not NO_LINK.intersection(call.args) and (call.sources or not call.is_header):
        link = {
            "cwd": os.getcwd(),
            "argv": expand(command, links_too=True),
            "output": os.path.abspath(call.output or "a.out"),
            "env": {name: env[name] for name in LINK_VARIABLES if name in env},
        }
        append(config["links"], link)
    if not call.sources:
        os.execve(compiler, command, env)

    finished = subprocess.run(command, env=env, stderr=subprocess.PIPE, check=False)
    sys.stderr.buffer.write(finished.stderr)
    for notes in glob.glob(f"{name}*.gcno") if name else ():
        os.replace(notes, os.path.join(config["notes"], notes))
    if finished.returncode == 0:
        levels = [arg for arg in command if arg.startswith("-O")]
        lines = os.fsdecode(finished.stderr).splitlines()
        record = {
            "name": name,
            "sources": call.sources,
            "paths": [os.path.relpath(os.path.realpath(each), call.root) for each in call.sources],
            "optimised": levels[-1:] not in ([], ["-O0"]),
            "warnings": [line for line in lines if "warning:" in line],
        }
        append(config["records"], record)
    return finished.returncode if finished.returncode >= 0 else 128 - finished.returncode


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as file:
        settings = json.load(file)
    sys.exit(main(settings, sys.argv[2], sys.argv[3:]))
