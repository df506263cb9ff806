"""Which files may share a translation unit or a precompiled header."""

import random
import subprocess
from pathlib import Path

import pytest

import npu_samples
from hotforge.npu_build.compiling import conflicts, declarations
from hotforge.npu_build.compiling.commands import Compilation
from hotforge.npu_build.compiling.scanning import Scanner


def scan(name, *flags):
    return Scanner([]).scan(Compilation(name, ("c++", *flags), str(Path.cwd())))


def reasons(first, second, headers):
    npu_samples.write(Path(), {"a.cpp": first, "b.cpp": second, **headers})
    scanner = Scanner([])
    a, b = (scanner.scan(Compilation(n, ("c++",), str(Path.cwd()))) for n in ("a.cpp", "b.cpp"))
    return list(conflicts.between(a, b, lambda _: False))


ONCE = "#pragma once\n"
# Each pair compiles as one unit, and `a() * 10 + b()` then differs from its value apart.
SILENT_CHANGES = {
    "overload": ("int f(int) { return 1; } int a() { return 0; }", "static int f(long) { return 2; } int b() { return f(0); }", {}),
    "overload in a header": ('#include "a.h"\nint a() { return 0; }', '#include "b.h"\nint b() { return f(0); }', {"a.h": "inline int f(int) { return 1; }", "b.h": "inline int f(long) { return 2; }"}),
    "header's macro": ('#include "a.h"\nint a() { return 0; }', "int b() {\n#ifdef FAST\nreturn 1;\n#else\nreturn 2;\n#endif\n}", {"a.h": "#define FAST"}),
    "configured header": ('#define N 1\n#include "s.h"\nint a() { return kN; }', '#define N 2\n#include "s.h"\nint b() { return kN; }', {"s.h": ONCE + "const int kN = N;"}),
    "static variable": ('#include "s.h"\nint a() { return ++n; }', '#include "s.h"\nint b() { return ++n; }', {"s.h": ONCE + "static int n = 0;"}),
    "anonymous variable": ('#include "s.h"\nint a() { return ++n; }', '#include "s.h"\nint b() { return ++n; }', {"s.h": ONCE + "namespace { int n; }"}),
    "local static": ('#include "s.h"\nint a() { return next(); }', '#include "s.h"\nint b() { return next(); }', {"s.h": ONCE + "static inline int next() { static int n; return ++n; }"}),
    "state from a macro": ('#include "s.h"\nint a() { return ++n; }', '#include "s.h"\nint b() { return ++n; }', {"s.h": ONCE + "#define STATE static int n;\nSTATE\nint a();"}),
    "static from a macro": ('#include "s.h"\nint a() { return ++n; }', '#include "s.h"\nint b() { return ++n; }', {"s.h": ONCE + "#define LOCAL static\nLOCAL int n;"}),
    "same guard": ('#include "a.h"\nint a() { return 0; }', '#include "b.h"\nint b() {\n#ifdef TWO\nreturn 2;\n#endif\nreturn 1; }', {"a.h": "#ifndef H\n#define H\nint a();\n#endif", "b.h": "#ifndef H\n#define H\n#define TWO\n#endif"}),
    "using directive": ('#include "s.h"\nusing namespace n; int a() { return 0; }', '#include "s.h"\nint b() { return f(0); }', {"s.h": ONCE + "namespace n { inline int f(int) { return 1; } } inline int f(long) { return 2; }"}),
    "using declaration": ('#include "s.h"\nusing n::f; int a() { return 0; }', '#include "s.h"\nint b() { return f(0); }', {"s.h": ONCE + "namespace n { inline int f(int) { return 1; } } inline int f(long) { return 2; }"}),
    "operator": ('#include "s.h"\nstatic int operator+(S, int) { return 1; } int a() { return 0; }', '#include "s.h"\nint b() { return S() + 0; }', {"s.h": ONCE + "struct S { operator int() { return 2; } };"}),
    "specialisation": ('#include "s.h"\ntemplate <> struct T<int> { enum { v = 1 }; }; int a() { return 0; }', '#include "s.h"\nint b() { return get<int>(); }', {"s.h": ONCE + "template <class> struct T { enum { v = 2 }; }; template <class X> int get() { return T<X>::v; }"}),
    "enumerator": ('#include "s.h"\nnamespace n { enum { k = 1 }; } int a() { return 0; }', '#include "s.h"\nnamespace n { int g() { return k; } } int b() { return n::g(); }', {"s.h": ONCE + "const int k = 2;"}),
    "later overload": ('#include "s.h"\nint a() { return call(S()); }', '#include "s.h"\nstatic int f(S) { return 2; } int b() { return 0; }', {"s.h": ONCE + "struct S {}; template <class T> int f(T) { return 1; } template <class T> static int call(T t) { return f(t); }"}),
    "pragma": ("#pragma pack(1)\nint a() { return 0; }", "struct S { char c; int i; }; int b() { return sizeof(S); }", {}),
    "counter": ("int a() { return __COUNTER__; }", "int b() { return __COUNTER__; }", {}),
    "system header": ("#include <math.h>\nint a() { return 0; }", "#include <cstdlib>\nint b() { return abs(2.5) * 2; }", {}),
    "pasted name": ('#include "s.h"\nMAKE(f) int a() { return 0; }', '#include "s.h"\nint b() { return f_x(0); }', {"s.h": ONCE + "#define MAKE(n) static int n##_x(int) { return 1; }\ninline int f_x(long) { return 2; }"}),
}  # fmt: skip


@pytest.mark.requires("gcc.cxx")
@pytest.mark.parametrize("case", SILENT_CHANGES)
def test_files_that_would_change_each_other_are_kept_apart(case):
    assert reasons(*SILENT_CHANGES[case])
    Path("main.cpp").write_text("int a(), b(); int main() { int x = a(); return x * 10 + b(); }")
    Path("both.cpp").write_text('#include "a.cpp"\n#include "b.cpp"\n')
    results = []
    for sources in (["a.cpp", "b.cpp"], ["both.cpp"]):
        subprocess.run(["g++", "-w", "main.cpp", *sources], check=True)
        results.append(subprocess.run("./a.out").returncode)
    assert results[0] != results[1]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ('#include "s.h"\nint a() { return f(1); }', '#include "s.h"\nint f(int other_name) { return 1; }'),
        ("#define N 1\nstatic int one() { return N; }", "#define N 2\nstatic int two() { return N; }"),
        ("using n::Variable; class Sum : public Base<Sum> {};", "using namespace n; int b();"),
        ("namespace own { int size(); }", "int b(S s) { return s.size(); }"),
        ("struct P {}; bool operator<(P, P) { return 0; }", "int b() { return 1 < 2; }"),
    ],
)  # fmt: skip
def test_independent_files_may_share_a_unit(first, second):
    assert reasons(first, second, {"s.h": ONCE + "int f(int x = 0);"}) == []


@pytest.mark.parametrize(
    ("text", "leading"),
    [
        ("#ifdef ON\n#include <x>\n#endif\n#include <y>", ["x", "y"]),
        ("#ifdef MAYBE\n#include <x>\n#endif\n#include <y>", ["y"]),
        ("#ifdef _WIN32\nint code;\n#else\n#include <x>\n#endif", ["x"]),
        ("#include <x>\nusing namespace std;\n#include <y>", ["x"]),
        ("#pragma GCC optimize(3)\n#include <x>", []),
        ("/*\n#include <x>\n*/ // \\\n#include <y>\n#include <z>", ["z"]),
    ],
)
def test_only_headers_that_certainly_come_first_can_be_precompiled(text, leading):
    Path("a.cpp").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert scan("a.cpp", "-DON").leading == leading


def test_declarations_are_found_among_any_noise():
    rng = random.Random(6)
    noise = ["// static int a;\n", "/* } { */", "int s::t() { return \"}\"[0] + '{' + 1'000; }"]
    noise += ["namespace n {}", "\r\n", 'static_assert(true, R"x(};)x");']
    for _ in range(200):
        parts = ["static int one(int x = 1) { int y; }", "namespace { struct two {}; }"]
        parts += ["std::map<int, int> three{{1, 2}};", "template <class T = int> T four(T);"]
        parts += rng.choices(noise, k=5)
        rng.shuffle(parts)
        Path("file.cpp").write_text("\ufeff" + " ".join(parts))
        assert {each.name for each in scan("file.cpp").file.declared} == {
            "one",
            "two",
            "three",
            "four",
        }


def test_no_text_makes_the_parser_fail():
    rng = random.Random(7)
    tokens = "( ) { } < > ; = , :: a B static template using namespace enum struct operator [ ]"
    kinds = set()
    for _ in range(3000):
        code = " ".join(rng.choices(tokens.split(), k=rng.randrange(12)))
        kinds |= {each.kind for each in declarations.parse(code)}
    assert declarations.Kind.UNKNOWN in kinds
