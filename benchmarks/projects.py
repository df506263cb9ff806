"""The projects of the tuning benchmark: at least one for each build system."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Project:
    source: str
    """The name of a file in the sources' folder, as a pattern."""
    system: str
    work: str
    """A shell line. {} stands for the phase."""
    hot: str = ""
    """A file whose profile the build by hand must find."""
    by_hand: str = ""
    """Builds with $CC and $CXX, or with $RUSTFLAGS, and leaves bin/ or a wheel in $OUT."""
    flags: tuple[str, ...] = ()
    """For hotforge."""
    needs: tuple[str, ...] = ()
    debian: str = ""
    """The source package that has its archive, unless `pypi` names a release."""
    pypi: str = ""


_COPY = 'mkdir "$OUT/bin" && cp {} "$OUT/bin"'
_PIP = 'python -m pip wheel -v --no-deps --no-build-isolation --no-cache-dir -w "$OUT" .'
_PYTHON = "python packages.py {} {{}}"
_BZIP2 = 'make -j"$JOBS" CC="$CC" bzip2'

PROJECTS = {
    "lua": Project(
        "lua5.4_*.orig.tar.gz",
        "Make",
        "lua {}.lua",
        "lvm.c",
        f'make -j"$JOBS" CC="$CC -std=gnu99" && {_COPY.format("src/lua")}',
        debian="lua5.4",
    ),
    "cmark": Project(
        "cmark_*.orig.tar.gz",
        "CMake",
        "cmark {}.md",
        "inlines.c",
        "cmake -B b -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMARK_SHARED=OFF -DCMARK_TESTS=OFF"
        f" && ninja -C b && {_COPY.format('b/src/cmark')}",
        ("--option=-DCMARK_SHARED=OFF", "--option=-DCMARK_TESTS=OFF"),
        debian="cmark",
    ),
    "serd": Project(
        "serd_*.orig.tar.xz",
        "Meson",
        "serdi -b {}.ttl",
        "n3.c",
        "meson setup b --buildtype=release -Ddocs=disabled -Dtests=disabled && ninja -C b"
        f" && {_COPY.format('b/serdi b/libserd-0.so.0')}",
        ("--option=-Ddocs=disabled", "--option=-Dtests=disabled"),
        debian="serd",
    ),
    "mawk": Project(
        "mawk_*.orig.tar.gz",
        "autotools",
        "mawk -f {0}.awk {0}.txt",
        "execute.c",
        f'CC=gcc LDFLAGS= ./configure && make -j"$JOBS" CC="$CC" && {_COPY.format("mawk")}',
        debian="mawk",
    ),
    "bzip2": Project(
        "bzip2_*.orig.tar.gz",
        "--build",
        "bzip2 <{0}.small | bzip2 -d | cmp - {0}.small",
        "blocksort.c",
        f"{_BZIP2} && {_COPY.format('bzip2')}",
        ("--build", _BZIP2),
        debian="bzip2",
    ),
    "regex": Project(
        "regex-*.tar.gz",
        "setuptools",
        _PYTHON.format("regex"),
        "_regex.c",
        _PIP,
        pypi="regex==2026.12.23",
    ),
    "msgpack": Project(
        "msgpack-*.tar.gz",
        "Cython",
        _PYTHON.format("msgpack"),
        "_cmsgpack",
        _PIP,
        pypi="msgpack==1.2.4",
    ),
    "mapbox-earcut": Project(
        "mapbox_earcut-*.tar.gz",
        "scikit-build-core",
        _PYTHON.format("mapbox_earcut"),
        "main.cpp",
        f"{_PIP} -Cbuild-dir=b",
        pypi="mapbox-earcut==1.0.3",
        needs=("numpy",),
    ),
    "scikit-fmm": Project(
        "scikit_fmm-*.tar.gz",
        "meson-python",
        _PYTHON.format("skfmm"),
        "heap.cpp",
        f"{_PIP} -Cbuild-dir=b",
        pypi="scikit-fmm==2025.6.23",
        needs=("numpy",),
    ),
    "pulldown-cmark": Project(
        "*pulldown-cmark[-_]*.tar.gz",
        "cargo",
        "pulldown-cmark <{0}.md && pulldown-cmark <{0}.md",
        by_hand=f"cargo build --release && {_COPY.format('target/release/pulldown-cmark')}",
        debian="rust-pulldown-cmark",
    ),
    "orjson": Project(
        "orjson-*.tar.gz",
        "maturin",
        _PYTHON.format("orjson"),
        by_hand='maturin build --release --compatibility linux -o "$OUT" $PGO',
        pypi="orjson==3.11.3",
    ),
}
BUILD_TOOLS: tuple[str, ...] = ("pip", "setuptools", "cython", "numpy", "pybind11", "maturin")
BUILD_TOOLS += ("scikit-build-core", "meson-python")
