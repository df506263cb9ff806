import ctypes
import os
import subprocess
import sys
from pathlib import Path

import pytest

import helpers
from hotforge.core import MissingError
from hotforge.scorep import subsystem

pytestmark = pytest.mark.usefixtures("scorep_stand_in")
BUILD = [sys.executable, "-c", "from hotforge.scorep import subsystem; print(subsystem.library())"]


def compiles():
    return Path("compiles").read_text().splitlines()


@pytest.mark.slow
def test_it_is_linked_once_with_every_library_and_again_after_a_change(scorep_stand_in):
    children = [subprocess.Popen(BUILD, stdout=subprocess.PIPE, text=True) for _ in range(64)]
    (path,) = {child.communicate()[0].strip() for child in children}
    (command,) = compiles()
    assert path.endswith("/libscorep_init_subsystem-{}.{}.so".format(*sys.version_info))
    assert f"-rpath={scorep_stand_in}/lib" in command
    assert "-Wl,-no-as-needed -lscorep_measurement" in command
    assert subsystem.library(["--thread=pthread", "--user"]) == path
    assert subsystem.library(["--mpp=mpi"]) != path
    for changed in ("lib/libscorep_measurement.so", "bin/scorep-cc", "bin/scorep-config"):
        os.utime(scorep_stand_in / changed, (1, 1))
        assert path != (path := subsystem.library())
    assert len(compiles()) == 5


def test_a_killed_builder_leaves_nothing_half_made(own_cache):
    Path("hold").touch()
    with subprocess.Popen(BUILD) as builder:
        helpers.pid_in("pid")
        builder.kill()
    Path("hold").unlink()
    assert not [*own_cache.glob("*/entries/subsystem/*")]
    assert Path(subsystem.library()).read_bytes().startswith(b"\x7fELF")


def test_the_usual_bindings_functions(capsys, monkeypatch):
    monkeypatch.setenv("SCOREP_PYTHON_BINDINGS_TEMP_DIR", str(Path.cwd()))
    subsystem.clean_up(keep_files=False)
    assert Path("scorep").exists()
    assert "scorep_subsystems" in subsystem.generate_subsystem_code(["--mpp=none"])
    name, folder = subsystem.generate([], keep_files=True)
    assert (name, folder) == (
        subsystem.gen_subsystem_lib_name(),
        os.environ["SCOREP_PYTHON_BINDINGS_TEMP_DIR"],
    )
    assert folder in capsys.readouterr().err
    subsystem.clean_up()
    assert Path(folder, name).exists()
    subsystem.clean_up(keep_files=False)
    assert (Path(folder).exists(), Path(subsystem.library()).exists(), len(compiles())) == (
        False,
        True,
        1,
    )


@pytest.mark.parametrize("option", ["--help", "--version", "--cuda", "--nonsense", "file.c"])
def test_an_unsupported_option_is_never_compiled(option):
    for call in (subsystem.generate_subsystem_code, subsystem.generate):
        with pytest.raises(ValueError, match=option):
            call([option])
    assert not Path("compiles").exists()


def test_a_static_scorep_is_explained(scorep_stand_in):
    (scorep_stand_in / "lib/libscorep_measurement.so").rename(
        scorep_stand_in / "lib/libscorep_measurement.a"
    )
    with pytest.raises(MissingError, match="--enable-shared"):
        subsystem.library()


def test_a_library_that_the_machine_lacks_is_named(scorep_stand_in):
    (scorep_stand_in / "more-libs").write_text("-lbfd-none")
    with pytest.raises(MissingError, match="links -lbfd-none"):
        subsystem.library()


@pytest.mark.parametrize(("symbol", "flag"), [("bfd_init", "-lbfd"), ("gzopen_x", "-lz")])
def test_a_link_that_lacks_a_library_is_explained(scorep_stand_in, symbol, flag):
    code = f"void {symbol}(void); void f(void) {{ {symbol}(); }}"
    library = scorep_stand_in / "lib/libscorep_measurement.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=code, text=True, check=True
    )
    with pytest.raises(MissingError, match=f"lacks {flag}"):
        subsystem.library()


@pytest.mark.parametrize("own", [None, "libm.so.6"])
def test_the_preload_works_from_any_cache_and_reaches_no_child(measure, monkeypatch, own):
    monkeypatch.setenv("HOTFORGE_CACHE_DIR", str(Path("a cache: here").resolve()))
    monkeypatch.setenv("LD_PRELOAD", own) if own else monkeypatch.delenv(
        "LD_PRELOAD", raising=False
    )
    code = "import os\ndef work(): os.system('echo ${LD_PRELOAD-unset}; grep -c libscorep /proc/self/maps')\nwork()"
    assert measure(code).stdout.split() == [own or "unset", "0"]
    assert "ENTER __main__:work\nLEAVE __main__:work\n" in Path("out 東京/events").read_text()


def test_an_ignored_preload_is_an_error(measure):
    library = Path(subsystem.library())
    library.chmod(0o644)
    assert "noexec" in measure("open('ran', 'w')", status=3).stderr
    library.chmod(0o755)
    library.write_text("no library")
    library.with_name("preload").write_text("")
    assert "ignored LD_PRELOAD" in measure("open('ran', 'w')", status=3).stderr
    assert not Path("ran").exists()


def test_require_scorep_refuses_the_built_in_recorder(measure, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    assert "no scorep-config" in measure("", "--require-scorep", status=3).stderr


def test_help_and_a_misspelt_option(measure):
    assert measure("", "--help").stdout.startswith("usage:")
    assert "did you mean --auto-filter" in measure("", "--autofilter", status=2).stderr
    assert not Path("compiles").exists()


@pytest.mark.parametrize(("version", "spelling"), [("8.4", "runtime:posix"), ("10.0-dev", "posix")])
@pytest.mark.slow
def test_io_is_asked_for_as_the_version_needs(scorep_stand_in, measure, version, spelling):
    (scorep_stand_in / "version").write_text(version)
    for given in ("--io=posix", "--io=runtime:posix"):
        assert f"--io={spelling} " in subsystem.generate_subsystem_code([given])
    assert (
        measure("import os; print(os.getenv('SCOREP_IO_POSIX'))", "--io=posix").stdout == "true\n"
    )


@pytest.mark.slow
def test_opari2_gets_its_stubs():
    assert "POMP2" not in subsystem.generate_subsystem_code([])
    assert ctypes.CDLL(subsystem.library(["--pomp"])).POMP2_USER_Get_num_regions() == 0
