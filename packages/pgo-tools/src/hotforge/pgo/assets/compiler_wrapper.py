"""Stands in for the compiler during a build. Its arguments are CONFIG LANGUAGE ARGS...

It adds the stage's flags and records each compilation and link. Both compilers work file names
into the identity of functions, and gcc names profile files after objects, so it also spells every
path in the workspace the same way in every build. The script that `pgo.export` writes takes its
lists of suffixes and options from here.

It starts once for each call of the compiler, so it imports only modules that load quickly.
"""

from __future__ import annotations

import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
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
STRIPS_SYMBOLS = {"-s", "-strip-all", "--strip-all"}
STRIPS = {
    "-s",
    *(f"-Wl,{each}" for each in (*STRIPS_SYMBOLS, "-S", "-strip-debug", "--strip-debug")),
}
SIMD_REDUCTION = rb"(?i)(#\s*pragma\s+|[!c*]\$)omp\b.*\b(simd|loop)\b.*(reduction|&)"
CONFIGURE_TESTS = (
    "/conftest.",
    "/meson-private/",
    "/CMakeFiles/CMakeTmp",
    "/CMakeFiles/CMakeScratch",
)
RUNNER_SCRIPT, BEHIND_SCRIPT = "HOTFORGE_RUNNER_SCRIPT", ".target"
"""The variable that is set while make tests a cross build, and the suffix of its programs."""
OF_A_BUILD_FOLDER = ("build.ninja", "CMakeFiles", "config.status")
OF_A_SOURCE_FOLDER = ("CMakeLists.txt", "configure")
TEMPORARY = r"^tmp/[^/]+|\.mesonpy-\w+|(?<=\.p/)[0-9a-f]{40}(?=_)"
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
        places = [stable(path) for path in paths]
        flags = [arg for arg in self.args if arg.startswith(("-D", "-U", "-m", "-O", "-std"))]
        letters = os.path.basename(places[0])[:40]
        stem = "".join(each if each.isascii() and each.isalnum() else "_" for each in letters)
        return f"{stem}-{digest(places)}-", digest([f.replace(self.root, "") for f in flags])


def expand(args: list[str], *, links_too: bool = False) -> list[str]:
    """Read response files that hold sources. Those of a link may be too long to spell out."""
    result = []
    for arg in args:
        words = []
        if arg.startswith("@") and os.path.isfile(arg[1:]):
            import shlex

            words = shlex.split(os.fsdecode(read(arg[1:])))
        is_link = not any(w.endswith(SOURCE_SUFFIXES) or w[:2] == "-I" for w in words)
        result += expand(words) if words and (links_too or not is_link) else [arg]
    return result


def read(path: str) -> bytes:
    with open(path, "rb") as stream:
        return stream.read()


def stable(path: str) -> str:
    if not any(part in path for part in ("tmp/", ".mesonpy-", ".p/")):
        return path
    import re

    return re.sub(TEMPORARY, "*", path)


def is_configure_test(path: str) -> bool:
    """`path` starts at the workspace, with a slash. CMake names one folder after its version."""
    after_cmakes = (each[:1] for each in path.split("/CMakeFiles/")[1:])
    return any(part in path for part in CONFIGURE_TESTS) or any(map(str.isdigit, after_cmakes))


def digest(words: list[str]) -> str:
    import hashlib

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


def debug_names(root: str) -> list[str]:
    """Flags with which the debug information names sources from the project's root.

    A debugger will not find the build folder there, so no name may lead through that.
    """
    source, folder = f"{root}/src", os.getcwd()
    names = {source: "."}
    is_apart = f"{folder}/".startswith(f"{root}/build/")
    is_inside = folder.startswith(f"{source}/") and any(map(os.path.exists, OF_A_BUILD_FOLDER))
    if is_apart or (is_inside and not any(map(os.path.exists, OF_A_SOURCE_FOLDER))):
        names |= {folder: ".", f"{os.path.relpath(source)}/": "./"}
    return [f"-fdebug-prefix-map={old}={new}" for old, new in names.items()]


def has_simd_reduction(call: Call, compiler: str, env: dict[str, str]) -> bool:
    if not any(arg.startswith("-fopenmp") for arg in call.args):
        return False
    import re
    import subprocess

    dropped = ("-o", "-MF", "-MT", "-MQ")
    pairs = zip(["", *call.args], call.args, strict=False)
    kept = [arg for last, arg in pairs if last not in dropped and not arg.startswith(("-o", "-M"))]
    is_fortran = call.sources[0].lower().endswith(FORTRAN_SUFFIXES)
    command = [compiler, *kept, "-E", *["-cpp"] * is_fortran]
    text = subprocess.run(command, env=env, capture_output=True).stdout
    return bool(re.search(SIMD_REDUCTION, text))


def has_weak_pragma(source: str) -> bool:
    return os.path.isfile(source) and b"pragma weak" in read(source)


def has_constructors(path: str) -> bool:
    """In a linked binary, the start-up files have one constructor and one destructor."""
    content = read(path)
    if content[:6] != b"\x7fELF\x02\x01":
        return False

    def number(offset: int, size: int) -> int:
        return int.from_bytes(content[offset : offset + size], "little")

    is_object, table, count = content[16] == 1, number(40, 8), number(60, 2)
    headers = range(table, table + 64 * count, 64)
    kinds = 14, 15  # INIT_ARRAY and FINI_ARRAY.
    sizes = [number(each + 32, 8) for each in headers if number(each + 4, 4) in kinds]
    return not count or any(size > (0 if is_object else 8) for size in sizes)


def without_stripping(command: list[str]) -> list[str]:
    kept = [
        ",".join(word for word in arg.split(",") if word not in STRIPS_SYMBOLS)
        if arg.startswith("-Wl,")
        else arg
        for arg in command
    ]
    return [arg for arg in kept if arg not in ("-s", "-Wl")]


def keep_symbols(output: str, folder: str, strip: str | None, env: dict[str, str]) -> int:
    """Copy a binary as it was linked, and only then strip it, if a `strip` is given."""
    if not os.path.isfile(output):
        return 0
    with open(os.path.join(folder, digest([output])), "wb") as copy:
        copy.write(read(output))
    return run([strip, "--strip-all", output], env)[0] if strip else 0


def put_behind_script(program: str, script: str) -> None:
    """Move a program for another processor aside, for a script that starts it through a runner."""
    status = os.stat(program)
    os.replace(program, program + BEHIND_SCRIPT)
    with open(os.open(program, os.O_WRONLY | os.O_CREAT, 0o755), "wb") as stream:
        stream.write(os.fsencode(script))
    os.utime(program, ns=(status.st_atime_ns, status.st_mtime_ns))


def run(command: list[str], env: dict[str, str]) -> tuple[int, bytes]:
    """The exit status and standard error. make's job server, which LTO uses, stays open."""
    ours, theirs = os.pipe()
    actions, sigpipe = [(os.POSIX_SPAWN_DUP2, theirs, 2)], 13
    child = os.posix_spawnp(command[0], command, env, file_actions=actions, setsigdef=[sigpipe])
    os.close(theirs)
    with open(ours, "rb") as stream:
        printed = stream.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return status if status >= 0 else 128 - status, printed


def run_or_repeat(
    command: list[str], env: dict[str, str], config: dict[str, Any]
) -> tuple[int, bytes]:
    """A call that uses standard input or output, or asks the processor, is never repeated."""
    is_special = any(
        arg in ("-", "-o-") or arg.endswith(("=native", "/stdin", "/stdout")) for arg in command
    )
    if is_special or command[0] not in config["repeatable"] or not os.path.isdir(config["memos"]):
        return run(command, env)
    from compiler_memo import Memo  # type: ignore[import-not-found]

    path = config["paths_that_matter"].get(env["PATH"], env["PATH"])
    memo = Memo(config["root"], config["memos"], command, {**env, "PATH": path})
    if (printed := memo.repeat()) is not None:
        return 0, printed
    memo.watch()
    status, printed = run(command, env)
    if status == 0:
        memo.remember(printed)
    return status, printed


def append(path: str, record: dict[str, Any]) -> None:
    with open(path, "ab", buffering=0) as records:
        records.write(marshal.dumps(record))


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
    is_test = any(is_configure_test(path.removeprefix(call.root)) for path in inputs)
    # Under LTO, clang writes its own language where a build may look for assembly or an object.
    if "-S" in call.args or (is_test and "-c" in call.args):
        for key in ("flags", "codegen_flags"):
            config[key] = [flag for flag in config[key] if not flag.startswith("-flto")]
    links = not NO_FINAL_LINK.intersection(call.args) and bool(call.sources or not call.is_header)
    links = links and not NO_CODE.intersection(call.args)
    before = [flag for flag in config["default_flags"] if links or not flag.startswith("-Wl,")]
    if call.is_cxx or language != "c":  # gcc would warn that these are for C.
        before = [flag for flag in before if not flag.startswith("-Wno-error=")]
    before += config["inherited"]["c++" if call.is_cxx else language]
    if NO_CODE.intersection(call.args):
        # CMake compiles the Fortran that it has preprocessed, with the file names in that.
        spelt = call.args if language == "fortran" else args
        os.execve(compiler, [compiler, *before, *spelt, *config["flags"]], env)

    if is_test:
        # What the build finds out about the compiler must not depend on the stage.
        os.execve(compiler, [compiler, *before, *args, *config["flags"]], env)

    own_flags = [*before, *call.args]
    paths = [os.path.relpath(os.path.realpath(each), call.root) for each in call.sources]
    places = set(map(stable, paths))
    name, after = "", list(config["profile_flags"])
    if config["name_profile_files"] and call.sources:
        name, naming = name_for_gcc(call, config["profile"])
        after = after + naming if name else []
    if places.intersection(config["untouched"]):
        after, config["flags"], config["codegen_flags"] = [], [], []
    elif places.intersection(config["without_lto"]):
        config["codegen_flags"].append("-fno-lto")
    if config["profile"] and after and "-w" in call.args + before:
        # -w would hide the warnings that tell of a missed profile.
        before, call.args = (
            [arg for arg in each if arg != "-w" and not arg.startswith("-Werror")]
            for each in (before, call.args)
        )
    if call.sources or call.is_header or links:  # Hand-written assembly stays as it is.
        after += config["codegen_flags"]
    after += [*config["reproducible_flags"], *debug_names(call.root)]
    if config["for_weak_pragmas"] and any(map(has_weak_pragma, call.sources)):
        after += config["for_weak_pragmas"]
    if links:
        after += config["link_flags"]
        if config["run_path"] and not STATIC.intersection(call.args):
            after.append(f"-Wl,-rpath,{config['run_path']}")
        if config["strip_deferred"] and STRIPS.intersection(call.args):
            call.args = [arg for arg in call.args if arg not in STRIPS]
            open(config["strip_deferred"], "w").close()
    elif "-nodefaultlibs" in call.args and not NO_LINK.intersection(call.args):  # As rustc links.
        after += config["bare_link_flags"]
    command = [compiler, *before, *call.args, *config["flags"], *after]
    output = os.path.abspath(call.output or "a.out")
    is_link = not NO_LINK.intersection(call.args) and bool(call.sources or not call.is_header)
    if is_link:
        link = {
            "cwd": os.getcwd(),
            "argv": expand(command, links_too=True),
            "output": output,
            "env": {name: env[name] for name in LINK_VARIABLES if name in env},
        }
        append(config["links"], link)
    keeps_symbols = is_link and config["symbols"]
    if not call.sources and not keeps_symbols:
        os.execve(compiler, command, env)

    is_to_be_stripped = bool(keeps_symbols) and without_stripping(command) != command
    if is_to_be_stripped:
        command = without_stripping(command)
    status, printed = run_or_repeat(command, env, config)
    sys.stderr.buffer.write(printed)
    for notes in os.listdir() if name and "-ftest-coverage" in after else ():
        if notes.startswith(name) and notes.endswith(".gcno"):
            os.replace(notes, os.path.join(config["notes"], notes))
    if status == 0 and keeps_symbols:
        strip = config["strip"] if is_to_be_stripped else None
        status = keep_symbols(output, config["symbols"], strip, env)
    is_test_program = links and RUNNER_SCRIPT in env and "-shared" not in call.args
    if status == 0 and is_test_program and os.path.isfile(output):
        put_behind_script(output, env[RUNNER_SCRIPT])
    if status == 0 and call.sources:
        products = [output]
        if not is_link and not call.output:
            products = [f"{os.path.splitext(os.path.basename(s))[0]}.o" for s in call.sources]
        is_plain = config["is_plain"]
        record = {
            "name": name,
            "sources": call.sources,
            "paths": [stable(path) for path in paths],
            "flags": own_flags,
            "products": [os.path.abspath(each) for each in products],
            "warnings": [
                line
                for line in os.fsdecode(printed).splitlines()
                if "warning:" in line or line.startswith(("Funcname=", "Dump Function "))
            ],
            "has_constructors": is_plain
            and any(map(has_constructors, filter(os.path.isfile, products))),
            "has_simd_reduction": is_plain and has_simd_reduction(call, compiler, env),
        }
        append(config["records"], record)
    return status


def start() -> None:
    sys.exit(main(marshal.loads(read(sys.argv[1])), sys.argv[2], sys.argv[3:]))
