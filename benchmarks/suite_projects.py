"""The projects whose own test suites `suites.py` runs, each with one small job to train on."""

from dataclasses import dataclass

from projects import Archive, debian, pypi


@dataclass(frozen=True)
class Tested:
    archive: Archive
    language: str
    system: str
    train: str
    """It runs among the files of `workloads/corpus.py`. $SOURCE is the project's folder."""
    options: tuple[str, ...] = ()
    test: str = ""
    """The suite's command, where it is not the build system's usual one."""
    folder: str = "."
    needs: tuple[str, ...] = ()
    also_build: tuple[str, ...] = ()


def _package(name: str, language: str, system: str, train: str, *options: str) -> Tested:
    return Tested(debian(name), language, system, train, options)


def _sdist(name: str, version: str, language: str, code: str, test: str, *needs: str) -> Tested:
    train = f"python -c '{_DATA}\n{code}'"
    return Tested(pypi(name, version), language, "wheel", train, test=test, needs=needs)


_DATA = 'words = open("train.small").read().split(); rows = [{w: [len(w), w, 0.5]} for w in words]'
_JSON = "import {0}; print(len({0}.loads({0}.dumps(rows))))"
_PYTEST = "python -m pytest -v -p no:cacheprovider --import-mode=importlib"
_SHARED = "-DBUILD_SHARED_LIBS=ON"
_OBJECTS = """awk '{ print "{\\"n\\": " NR ", \\"s\\": \\"" $2 "\\"}" }' train.small"""
_SOLVER = """import kiwisolver as k
solver, v = k.Solver(), [k.Variable() for _ in range(300)]
for a, b in zip(v, v[1:]): solver.addConstraint(a + 1 <= b)
solver.updateVariables(); print(v[-1].value() - v[0].value())"""
_BITS = """from bitarray import bitarray
a = bitarray(len(w) % 2 for w in words)
print(sum(a[n::7].count() for n in range(300)), len(list(a.search(bitarray("10110")))))"""
_CLIP = """import pyclipper as c
for n in range(3000):
    clip = c.Pyclipper(); clip.AddPath([(0, 0), (n + 9, 3), (5, 70)], c.PT_SUBJECT)
    clip.AddPath([(2, 2), (40, 9), (7, n + 20)], c.PT_CLIP); print(clip.Execute(c.CT_UNION))"""

PROJECTS = {
    "brotli": _package("brotli", "C", "cmake", "brotli -q 5 <train.small"),
    "cmark": _package("cmark", "C", "cmake", "cmark train.md", "-DCMARK_STATIC=OFF"),
    "expat": Tested(
        debian("expat"),
        "C",
        "cmake",
        "xmlwf train.xml train.md; test $? = 2",
        ("-DEXPAT_BUILD_DOCS=OFF", "-DEXPAT_BUILD_EXAMPLES=OFF"),
        folder="expat",
    ),
    "fribidi": _package("fribidi", "C", "meson", "fribidi train.small", "-Ddocs=false"),
    "gzip": _package("gzip", "C", "autotools", "gzip -n <train.small"),
    "jansson": Tested(
        debian("jansson"),
        "C",
        "autotools",
        f"(echo [; {_OBJECTS} | paste -sd,; echo ]) | json_process --env",
        ("--disable-static",),
        also_build=("check TESTS=",),
        # Its fifth suite cannot read the output of today's nm.
        test='make check TESTS= && cd test && top_srcdir="$SOURCE" top_builddir="$SOURCE"'
        " ./run-suites valid invalid invalid-unicode encoding-flags",
    ),
    "jq": _package(
        "jq",
        "C",
        "autotools",
        f"{_OBJECTS} | jq -c '.n * 2'",
        *("--disable-docs", "--disable-valgrind", "--with-oniguruma=no"),
        "--disable-maintainer-mode",
    ),
    "libjpeg-turbo": _package(
        "libjpeg-turbo",
        "C",
        "cmake",
        "(printf 'P6 1000 1000 255\\n'; head -c 3000000 train.txt) | cjpeg",
        *("-DWITH_SIMD=OFF", "-DENABLE_STATIC=OFF", "-DWITH_TURBOJPEG=OFF"),
    ),
    "libxml2": _package(
        "libxml2", "C", "cmake", "xmllint --noout train.xml", "-DLIBXML2_WITH_PYTHON=OFF"
    ),
    "mawk": _package("mawk", "C", "autotools", "mawk '{ n += NF } END { print n }' train.txt"),
    "pcre2": _package("pcre2", "C", "cmake", "pcre2grep -c '(ka|lo)+m\\w* ' train.txt", _SHARED),
    "serd": _package("serd", "C", "meson", "serdi -b train.ttl", "-Ddocs=disabled"),
    "xz": _package(
        "xz-utils", "C", "autotools", "xz -1 <train.small", "--disable-static", "--disable-nls"
    ),
    "gperf": Tested(
        debian("gperf"),
        "C++",
        "autotools",
        "tr ' ' '\\n' <train.small | sort -u | tail -n 900 | gperf",
        test="make check",
    ),
    "hunspell": _package(
        "hunspell",
        "C++",
        "autotools",
        'hunspell -i utf-8 -d "$SOURCE"/tests/base -l train.small',
        "--disable-nls",
    ),
    "lzip": _package("lzip", "C++", "autotools", "lzip -1 <train.small"),
    "muparser": _package(
        "muparser",
        "C++",
        "cmake",
        "seq 30000 | sed 's/.*/&*sin(2)+3/; $a quit' | example1 | tail -n 3",
    ),
    "par2": _package(
        "par2cmdline",
        "C++",
        "autotools",
        'd=$(mktemp -d) && cp train.txt "$d" && cd "$d" && par2 create -q -t1 -r20 train.txt'
        ' >log && cksum *.par2 && rm -r "$d"',
    ),
    "tinyxml2": _package("tinyxml2", "C++", "cmake", "xmltest train.xml | cut -c1-9", _SHARED),
    "uchardet": _package("uchardet", "C++", "cmake", "uchardet train.txt", "-DBUILD_STATIC=OFF"),
    "bitarray": _sdist("bitarray", "3.7.1", "C", _BITS, f"{_PYTEST} --pyargs bitarray"),
    "markupsafe": _sdist(
        "markupsafe",
        "3.0.3",
        "C",
        'import markupsafe; print(len([markupsafe.escape("<b>".join(words)) for _ in range(30)]))',
        f'{_PYTEST} "$SOURCE"/tests',
    ),
    "msgpack": _sdist(
        "msgpack", "1.2.4", "C", _JSON.format("msgpack"), f'{_PYTEST} "$SOURCE"/test'
    ),
    "regex": _sdist(
        "regex",
        "2026.12.23",
        "C",
        'import regex; print(len(regex.findall(r"(ka|lo)+m\\w*", " ".join(words))))',
        f"{_PYTEST} --pyargs regex",
    ),
    "simplejson": _sdist(
        "simplejson", "3.20.1", "C", _JSON.format("simplejson"), f"{_PYTEST} --pyargs simplejson"
    ),
    "kiwisolver": _sdist("kiwisolver", "1.4.9", "C++", _SOLVER, f'{_PYTEST} "$SOURCE"/py/tests'),
    "pyclipper": _sdist("pyclipper", "1.3.0.post6", "C++", _CLIP, f'{_PYTEST} "$SOURCE"/tests'),
    "ujson": _sdist("ujson", "5.11.0", "C++", _JSON.format("ujson"), f'{_PYTEST} "$SOURCE"/tests'),
}
