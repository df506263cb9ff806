"""Projects as they are: with dependencies, in Fortran, in a repository, with benchmarks."""

import shutil
import sys
import zipfile
from pathlib import Path

import pytest

import helpers
from helpers import output, write
from hotforge import pgo
from hotforge.core import HotforgeError

pytestmark = [pytest.mark.requires("gcc"), pytest.mark.slow]
QUICK = {"metric": "stdout", "budget": 0.01, "allocator": "system", "cpu": "baseline"}
FORTRAN = """\
module sums
contains
  integer(c_long) function collatz(n) bind(c)
    use iso_c_binding
    integer(c_long), value :: n
    collatz = 0
    do while (n > 1)
      n = next(n)
      collatz = collatz + 1
    end do
  contains
    integer(c_long) function next(m)
      integer(c_long) :: m
      next = merge(m / 2, 3 * m + 1, mod(m, 2_c_long) == 0)
    end function
  end function
end module
"""


def trained(result):
    return {each.name for each in pgo.inspect(result.profile).hottest}


@pytest.fixture
def steps():
    """A library with CMake and a file for pkg-config."""
    folder = write(
        "steps",
        LICENSE_txt="Free for all.",
        steps_pc="prefix=/usr/local\nName: steps\nDescription: x\nVersion: 1\n"
        "Libs: -L${prefix}/lib -lsteps\nCflags: -I${prefix}/include/steps\n",
        CMakeLists_txt="""cmake_minimum_required(VERSION 3.18)
            project(steps C)
            add_library(steps steps.c)
            set_target_properties(steps PROPERTIES SOVERSION 1)
            install(TARGETS steps)
            install(FILES steps.h DESTINATION include/steps)
            install(FILES steps.pc DESTINATION lib/pkgconfig)""",
    )
    for name in ("steps.c", "steps.h"):
        shutil.copy(helpers.PROJECTS / "counter" / name, folder)
    return {"source": str(folder), "option": ["-DBUILD_SHARED_LIBS=ON"]}


def test_a_dependency_is_found_trained_and_shipped(steps, build_program):
    source = write(
        "app", Makefile="counter:\n\t$(CC) -O2 main.c `pkg-config --cflags --libs steps` -o $@"
    )
    shutil.copy(helpers.PROJECTS / "counter/main.c", source)
    result = build_program(source, dependency=[steps], cflags="-DCOST=0.5", keep_plain=True)
    assert result.speedup == pytest.approx(2)
    assert {"main", "walk"} <= trained(result)
    tree = result.artifact.rename("moved").resolve()
    assert output(tree / "bin/counter", "cold", env={}) == "right"
    assert output(result.plain_artifact / "bin/counter", "cold", env={}) == "left"
    assert (tree / "lib/pkgconfig/steps.pc").read_text().startswith("prefix=/usr/local\n")
    assert (tree / "share/licenses/steps/LICENSE.txt").read_text() == "Free for all."


def test_a_dependency_that_is_not_used_is_an_error(steps, build_program):
    with pytest.raises(HotforgeError, match="did not link the dependency steps"):
        build_program(helpers.program("make"), dependency=[steps])


def test_a_wheel_carries_its_dependency(steps):
    source = write(
        "binding",
        setup_py="from setuptools import Extension, setup\nsetup(name='binding', version='1',"
        " ext_modules=[Extension('deep.binding', ['binding.c'], libraries=['steps'])])",
        binding_c="""#include <Python.h>
            #include <steps/steps.h>
            static PyObject *run(PyObject *self, PyObject *none) {
                walk(1, 100000);
                return PyUnicode_FromString(cold_one());
            }
            static PyMethodDef methods[] = {{"run", run, METH_NOARGS}, {0}};
            static PyModuleDef module = {PyModuleDef_HEAD_INIT, "binding", 0, 0, methods};
            PyMODINIT_FUNC PyInit_binding(void) { return PyModule_Create(&module); }""",
    )
    code = "from deep.binding import run"
    train = f"python -c '{code}; run(); print(1)'"
    result = pgo.build(source, dependency=[steps], train=train, **QUICK)
    zipfile.ZipFile(result.artifact).extractall("site")
    assert Path("site/binding.libs/libsteps-binding.so.1").exists()
    assert Path("site/binding-1.dist-info/licenses/steps/LICENSE.txt").exists()
    assert output(sys.executable, "-c", f"{code}; print(run())", cwd="site") == "right"


def test_static_libraries_alone_are_trained_by_ctest_and_by_a_benchmark():
    source = helpers.program("cmake")
    (source / "CMakeLists.txt").write_text(
        """cmake_minimum_required(VERSION 3.18)
        project(counter C)
        enable_testing()
        add_library(steps STATIC steps.c)
        add_executable(bench main.c)
        target_link_libraries(bench steps)
        add_test(NAME left COMMAND bench left 100000)
        install(TARGETS steps)"""
    )
    train = 'ctest --test-dir "$HOTFORGE_BUILD"'  # It prints the name of that folder.
    result = pgo.build(source, train=train, eval="bench", **QUICK)
    assert {path.name for path in result.artifact.rglob("*")} == {
        ".hotforge-tree",
        "lib",
        "libsteps.a",
    }
    assert any("does not install" in note for note in result.notes)
    output("cc", source / "main.c", result.artifact / "lib/libsteps.a", "-o", "linked")
    assert output("./linked", "cold") == "right"


def test_a_folder_of_a_repository_sees_the_files_above_it_and_the_tags(build_program):
    write("top", common_h="#define COST 4\n")
    source = helpers.program("make", "top/tools/counter")
    helpers.commit_all("top")
    helpers.git("top", "tag", "v1.3.0")
    command = (
        '$CC -O2 -include ../../common.h main.c steps.c -o "counter-$(git describe --tags --dirty)"'
    )
    name = "counter-v1.3.0"
    result = build_program(source, build=command, train=f"{name} left 100000", eval=name)
    assert output(result.artifact / "bin" / name) == "4"


@pytest.fixture
def gfortran():
    shutil.which("gfortran") or helpers.lacking("gfortran")


@pytest.mark.requires("clang")
def test_fortran_by_the_compilers_own_name_mixed_with_c(gfortran, monkeypatch):
    monkeypatch.delenv("CC")
    source = write(
        "mixed",
        sums_f90=FORTRAN,
        more_f90="subroutine more\nend subroutine\n",
        main_c='#include <stdio.h>\nlong collatz(long);\nint main() { printf("%ld\\n", collatz(27)); }',
        Makefile="tool:\n\tgfortran -O2 -c sums.f90 more.f90\n\t$(CC) -O2 -c main.c\n\t$(FC) *.o -o $@",
    )
    result = pgo.build(source, train="tool", **QUICK)
    assert {"main", "collatz"} <= trained(result)
    assert not result.candidates
    assert any("is not tried: it is Fortran" in note for note in result.notes)


def test_a_wheel_with_f2py_and_meson_python(gfortran):
    source = write(
        "fortran",
        halve_f90="subroutine halve(n, steps)\n integer, intent(in) :: n\n"
        " integer, intent(out) :: steps\n m = n\n steps = 0\n do while (m > 1)\n"
        "  m = m / 2\n  steps = steps + 1\n end do\nend subroutine\n",
        pyproject_toml='[build-system]\nrequires = ["meson-python", "numpy"]\n'
        'build-backend = "mesonpy"\n[project]\nname = "halves"\nversion = "1"\n'
        'dependencies = ["numpy"]\n',
        meson_build="""project('halves', 'c', 'fortran')
            py = import('python').find_installation(pure: false)
            ask = 'import numpy.f2py as f, numpy; print(numpy.get_include(), f.get_include())'
            folders = run_command(py, '-c', ask, check: true).stdout().split()
            glue = custom_target(input: 'halve.f90', output: 'halvesmodule.c',
              command: [py, '-m', 'numpy.f2py', '@INPUT@', '-m', 'halves', '--lower'])
            py.extension_module('halves', 'halve.f90', glue, folders[1] / 'fortranobject.c',
              c_args: ['-I' + folders[0], '-I' + folders[1]], install: true)
            """,
    )
    result = pgo.build(
        source, train="python -c 'import halves; print(halves.halve(10**9))'", **QUICK
    )
    assert "halve_" in {each.name for each in pgo.inspect(result.profile, top=100).hottest}
