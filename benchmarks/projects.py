"""The benchmarks' projects: eighteen programs, six more that chose no default, and ten wheels."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Archive:
    registry: str
    name: str
    pattern: str
    """Its file's name."""


def debian(name: str) -> Archive:
    return Archive("debian", name, f"{name}_*.orig.tar.*")


def pypi(name: str, version: str) -> Archive:
    return Archive(
        "pypi", f"{name}=={version}", f"{name.lower().replace('-', '?')}-{version}.tar.gz"
    )


@dataclass(frozen=True)
class Project:
    archive: Archive
    system: str
    work: str
    """A shell line. {} stands for the phase."""
    hot: str = ""
    """A file whose profile the build by hand must find."""
    by_hand: str = ""
    """Builds with $CC and $CXX, and leaves bin/ or a wheel in $OUT."""
    flags: tuple[str, ...] = ()
    """For hotforge."""
    needs: tuple[str, ...] = ()


_COPY = 'mkdir "$OUT/bin" && cp {} "$OUT/bin"'
_PIP = 'python -m pip wheel -v --no-deps --no-build-isolation --no-cache-dir -w "$OUT" .'
_PYTHON = "python packages.py {} {{}}"


def _with_cmake(name: str, work: str, hot: str, products: str, *defines: str) -> Project:
    options = [f"-D{each}" for each in defines]
    build = f"cmake -B b -G Ninja -DCMAKE_BUILD_TYPE=Release {' '.join(options)} && ninja -C b"
    flags = tuple(f"--option={each}" for each in options)
    return Project(debian(name), "CMake", work, hot, f"{build} && {_COPY.format(products)}", flags)


def _with_autotools(name: str, work: str, hot: str, product: str, *options: str) -> Project:
    configure = f"CC=${{BARE_CC:-gcc}} CXX=g++ LDFLAGS= ./configure {' '.join(options)}"
    build = f'{configure} && make -j"$JOBS" CC="$CC" CXX="${{CXX:-g++}}"'
    flags = tuple(f"--option={each}" for each in options)
    by_hand = f"{build} && {_COPY.format(product)}"
    return Project(debian(name), "autotools", work, hot, by_hand, flags)


def with_command(name: str, work: str, hot: str, product: str, command: str) -> Project:
    by_hand = f"{command} && {_COPY.format(product)}"
    return Project(debian(name), "--build", work, hot, by_hand, ("--build", command))


_XML_OFF = ("PYTHON", "TESTS", "LZMA", "ZLIB", "ICONV", "MODULES", "SCHEMAS", "SCHEMATRON", "HTTP")
PROGRAMS = {
    "lua": Project(
        debian("lua5.4"),
        "Make",
        "lua {}.lua",
        "lvm.c",
        f'make -j"$JOBS" CC="$CC -std=gnu99" && {_COPY.format("src/lua")}',
    ),
    "cmark": _with_cmake(
        "cmark", "cmark {}.md", "inlines.c", "b/src/cmark", "CMARK_SHARED=OFF", "CMARK_TESTS=OFF"
    ),
    "serd": Project(
        debian("serd"),
        "Meson",
        "serdi -b {}.ttl",
        "n3.c",
        "meson setup b --buildtype=release -Ddocs=disabled -Dtests=disabled && ninja -C b"
        f" && {_COPY.format('b/serdi b/libserd-0.so.0')}",
        ("--option=-Ddocs=disabled", "--option=-Dtests=disabled"),
    ),
    "mawk": _with_autotools("mawk", "mawk -f {0}.awk {0}.txt", "execute.c", "mawk"),
    "bzip2": with_command(
        "bzip2",
        "bzip2 <{0}.small | bzip2 -d | cmp - {0}.small",
        "blocksort.c",
        "bzip2",
        'make -j"$JOBS" CC="$CC" bzip2',
    ),
    "mujs": with_command(
        "mujs",
        "mujs {}.js",
        "one.c",
        "build/release/mujs",
        'make CC="$CC" HAVE_READLINE=no build/release/mujs',
    ),
    "tidy": _with_cmake(
        "tidy-html5", "tidy -q -utf8 {}.html", "lexer.c", "b/tidy", "BUILD_SHARED_LIB=OFF"
    ),
    "xmllint": _with_cmake(
        "libxml2",
        "xmllint --format {}.xml",
        "/parser.c",
        "b/xmllint b/libxml2.so*",
        *(f"LIBXML2_WITH_{each}=OFF" for each in _XML_OFF),
    ),
    "picosat": with_command(
        "picosat",
        "picosat -n {}.cnf; test $? -ge 10",
        "picosat.c",
        "picosat",
        'CC=gcc ./configure.sh && make CC="$CC" picosat',
    ),
    "bc": _with_autotools("bc", "bc -lq {}.bc", "number.c", "bc/bc"),
    "nasm": with_command(
        "nasm",
        "nasm -f elf64 {0}.asm -o {0}.object",
        "assemble.c",
        "nasm",
        'CC=gcc LDFLAGS= sh configure && make -j"$JOBS" CC="$CC" nasm',
    ),
    "lz4": with_command(
        "lz4",
        "lz4 -9 <{0}.txt | lz4 -d | cmp - {0}.txt",
        "lz4hc.c",
        "programs/lz4",
        'make -j"$JOBS" -C programs CC="$CC" lz4-release',
    ),
    "ninja": _with_cmake(
        "ninja-build", "ninja -f {}.ninja -t commands", "lexer.cc", "b/ninja", "BUILD_TESTING=OFF"
    ),
    "flex": _with_autotools("flex", "flex -t {}.l", "dfa.c", "src/flex", "--disable-nls"),
}
_EXPAT_OFF = ("SHARED_LIBS", "BUILD_TESTS", "BUILD_EXAMPLES", "BUILD_DOCS")
IN_OWN_CODE = {
    "expat": with_command(
        "expat",
        "xmlwf -n {0}.xml {0}.xml {0}.xml {0}.xml {0}.xml {0}.md; test $? = 2",
        "xmltok.c",
        "b/xmlwf/xmlwf",
        "cmake -S expat -B b -G Ninja -DCMAKE_BUILD_TYPE=Release "
        + " ".join(f"-DEXPAT_{each}=OFF" for each in _EXPAT_OFF)
        + " && ninja -C b",
    ),
    "lzip": with_command(
        "lzip",
        "lzip -1 <{0}.small | lzip -d | cmp - {0}.small && head -c 400000 {0}.txt | lzip | cksum",
        "encoder.cc",
        "lzip",
        './configure CXX="${CXX:-g++}" LDFLAGS= && make -j"$JOBS" lzip',
    ),
    "tcc": with_command(
        "tcc",
        "tcc -w -c {0}.unit.c -o {0}.object",
        "tccgen.c",
        "tcc",
        'CC= LDFLAGS= ./configure --cc=gcc && make -j"$JOBS" CC="$CC" tcc',
    ),
    "tinyscheme": with_command(
        "tinyscheme",
        "TINYSCHEMEINIT=/dev/null scheme {}.scm",
        "scheme.c",
        "scheme",
        'make -j"$JOBS" CC="$CC" DEBUG=-O2 scheme',
    ),
}
_STATIC = "BUILD_SHARED_LIBS=OFF"
HELD_OUT = {
    "pcre2grep": _with_cmake(
        "pcre2",
        "pcre2grep -c '\\b(\\w+) .*\\1\\b|[a-z]+[0-9]{{3}}' {}.small",
        "pcre2_match.c",
        "b/pcre2grep",
        "PCRE2_BUILD_TESTS=OFF",
    ),
    "brotli": with_command(
        "brotli",
        "brotli -q 6 <{0}.txt | brotli -d | cmp - {0}.txt",
        "backward_references.c",
        "b/brotli",
        "cmake -B b -G Ninja -DCMAKE_BUILD_TYPE=Release && ninja -C b brotli",
    ),
    "fribidi": Project(
        debian("fribidi"),
        "Meson",
        "fribidi {}.txt",
        "fribidi-bidi.c",
        "meson setup b --buildtype=release -Ddocs=false && ninja -C b"
        f" && {_COPY.format('b/bin/fribidi b/lib/libfribidi.so.0')}",
        ("--option=-Ddocs=false",),
    ),
    "xz": with_command(
        "xz-utils",
        "xz -T2 -2 --block-size=512K <{0}.txt | xz -d | cmp - {0}.txt",
        "lz_encoder_mf.c",
        "b/xz",
        'cmake -B b -G "Unix Makefiles" -DCMAKE_BUILD_TYPE=Release && make -j"$JOBS" -C b xz',
    ),
    "gperf": _with_autotools("gperf", "gperf {}.keys", "search.cc", "src/gperf"),
    "uchardet": _with_cmake(
        "uchardet", "uchardet {}.latin1", "nsSBCharSetProber.cpp", "b/src/tools/uchardet", _STATIC
    ),
}
WHEELS = {
    "regex": Project(
        pypi("regex", "2026.12.23"), "setuptools", _PYTHON.format("regex"), "_regex.c", _PIP
    ),
    "msgpack": Project(
        pypi("msgpack", "1.2.4"), "Cython", _PYTHON.format("msgpack"), "_cmsgpack", _PIP
    ),
    "simplejson": Project(
        pypi("simplejson", "3.20.1"), "setuptools", _PYTHON.format("simplejson"), "_speedups", _PIP
    ),
    "mapbox-earcut": Project(
        pypi("mapbox-earcut", "1.0.3"),
        "scikit-build-core",
        _PYTHON.format("mapbox_earcut"),
        "main.cpp",
        f"{_PIP} -Cbuild-dir=b",
        needs=("numpy",),
    ),
    "scikit-fmm": Project(
        pypi("scikit-fmm", "2025.6.23"),
        "meson-python",
        _PYTHON.format("skfmm"),
        "heap.cpp",
        f"{_PIP} -Cbuild-dir=b",
        needs=("numpy",),
    ),
    "orjson": Project(
        pypi("orjson", "3.11.3"),
        "maturin",
        _PYTHON.format("orjson"),
        by_hand='maturin build --release --compatibility linux -o "$OUT" $PGO',
    ),
}
WHEELS |= {
    name: Project(pypi(name, version), system, _PYTHON.format(name), hot, _PIP)
    for name, version, system, hot in (
        ("kiwisolver", "1.4.9", "C++", "solver.cpp"),
        ("pyclipper", "1.3.0.post6", "C++, Cython", "clipper.cpp"),
        ("ujson", "5.11.0", "setuptools", "ultrajsonenc"),
        ("bitarray", "3.7.1", "setuptools", "_bitarray.c"),
    )
}
PROJECTS = PROGRAMS | IN_OWN_CODE | HELD_OUT | WHEELS
BUILD_TOOLS: tuple[str, ...] = ("pip", "setuptools", "cython", "numpy", "pybind11", "maturin")
BUILD_TOOLS += ("scikit-build-core", "meson-python", "cppy", "setuptools-scm")
