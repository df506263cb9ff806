"""Each setting of the pgo tasks, declared once.

The flags, their help, the HOTFORGE_PGO_* variables, the keys of the settings file and the
reference all come from here. The command's start-up imports this module, so keep it light.
"""

from dataclasses import dataclass

from hotforge.core.settings import (
    Schema,
    count,
    duration,
    keys_of,
    number,
    setting,
    switch,
    text,
    texts,
)

DEFAULT_TIMEOUT = 3600.0


@dataclass(frozen=True, kw_only=True)
class TimeoutSettings:
    timeout: float = setting(
        DEFAULT_TIMEOUT, duration, "The time that one run of a command may take. Default: 1h."
    )


@dataclass(frozen=True, kw_only=True)
class MeasureSettings(TimeoutSettings):
    """How two things are compared."""

    metric: tuple[str, ...] = setting(
        (),
        texts,
        "wall (default), cpu (with --serve the default, and the server's own), stdout for the "
        "last number printed, or a printed value as NAME:higher or NAME:lower. Repeatable: the "
        "first decides, and no other may get worse.",
    )
    higher_is_better: bool = setting(False, switch, "The number on stdout is a rate, not a time.")
    budget: float | None = setting(
        None, duration, "The time to spend comparing. Default: 60s, or as long as 8 pairs take."
    )
    min_speedup: float | None = setting(
        None, number, "Exit with 1 unless the interval's lower end reaches this, such as 1.1."
    )


@dataclass(frozen=True, kw_only=True)
class CompareSettings(MeasureSettings):
    """The settings of `pgo.compare`."""

    baseline: str = setting("", str, "The shell command to beat.", saved=False)
    candidate: str = setting("", str, "The shell command that may be faster.", saved=False)


@dataclass(frozen=True, kw_only=True)
class VerifySettings(MeasureSettings):
    """How an optimised build is checked against the plain one."""

    check: str | None = setting(
        None, text, "A shell command that must pass on the optimised build, in place of the tests."
    )
    ignore_output: tuple[str, ...] = setting(
        (), texts, "Lines of output that match this regular expression may differ. Repeatable."
    )
    max_memory_ratio: float = setting(
        1.25, number, "The peak memory allowed, over the plain build's. Default: 1.25."
    )
    max_stack_ratio: float = setting(
        2.0, number, "The stack allowed for a level of recursion, over the plain one's. Default: 2."
    )


@dataclass(frozen=True, kw_only=True)
class SuiteSettings:
    """Whether the project's own tests run on the winner."""

    tests: bool | None = setting(
        None,
        switch,
        "Run the project's own tests, unless --check is given. Default: if they can be confined.",
    )
    test_timeout: float = setting(
        120.0, duration, "The time that the project's tests may take on one build. Default: 2m."
    )


@dataclass(frozen=True, kw_only=True)
class RemedySettings:
    """Which remedies a program gets."""

    allocator: str = setting(
        "auto",
        text,
        "auto (default) tries slabs where they are safe and may help; "
        "or system, slabs, glibc, mimalloc, jemalloc.",
    )
    huge_pages: bool | None = setting(
        None, switch, "Put all of the heap in huge pages. Default: only slabs, once they fill 2 MB."
    )
    link_libraries: bool | None = setting(
        None, switch, "Link the project's shared libraries into its programs."
    )


@dataclass(frozen=True, kw_only=True)
class DependencySettings:
    """A library to build before the project. In the settings file, a table with these keys."""

    source: str
    system: str | None = None
    build: str | None = None
    option: tuple[str, ...] = ()
    static: bool = False
    """Whether it may be linked in statically even under the LGPL."""


def dependencies(value: object) -> tuple[DependencySettings, ...]:
    found = []
    for each in value if isinstance(value, list | tuple) else [value]:
        table = each if isinstance(each, dict) else {"source": each}
        if "source" not in table or table.keys() - {
            "source",
            "system",
            "build",
            "option",
            "static",
        }:
            raise ValueError(
                "a source, or a table with source and any of system, build, option and static"
            )
        words = {key: text(table[key]) for key in table.keys() - {"option", "static"}}
        option, static = texts(table.get("option", ())), switch(table.get("static", False))
        found.append(DependencySettings(**words, option=option, static=static))
    return tuple(found)


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(TimeoutSettings):
    """The commands that do typical work."""

    train: tuple[str, ...] = setting(
        (), texts, "A shell command that does typical work. Repeatable."
    )
    serve: str | None = setting(
        None, text, "A shell command that runs a server. The other commands are then its clients."
    )
    ready: str | None = setting(None, text, "A shell command that passes once the server answers.")
    fresh: bool = setting(
        False, switch, "Fetch and install anew, and do not go on from a killed run.", saved=False
    )


@dataclass(frozen=True, kw_only=True)
class SourceSettings:
    """How a project is built plainly."""

    source: str = setting(
        ".", text, "A folder (default: this one), a source archive, a requirement or a git URL."
    )
    dependency: tuple[DependencySettings, ...] = setting(
        (), dependencies, "The source of a library to build, train and ship with it. Repeatable."
    )
    system: str | None = setting(
        None, text, "wheel, cargo, meson, cmake, autotools or make. Default: detected."
    )
    build: str | None = setting(
        None, text, "A shell command that builds the project, in place of a build system."
    )
    option: tuple[str, ...] = setting(
        (), texts, "An argument for the build system; for a wheel, KEY=VALUE. Repeatable."
    )
    also_build: tuple[str, ...] = setting(
        (), texts, "A target that only your commands need, such as a benchmark. Repeatable."
    )
    prefix: str | None = setting(
        None, text, "Build as for a package: a DESTDIR tree with this prefix, such as /usr."
    )
    python: tuple[str, ...] = setting(
        (), texts, "A Python to build a wheel for. Repeatable. Default: the running one."
    )
    compiler: str | None = setting(
        None,
        text,
        "gcc, clang, rustc, a name or path, or gcc@16 to install that for the hot sources. "
        "Default: $CC, or the faster of gcc and clang.",
    )
    no_isolation: bool = setting(
        False, switch, "Build and run with the packages that are installed beside hotforge."
    )


@dataclass(frozen=True, kw_only=True)
class ProjectSettings(SourceSettings, TrainingSettings):
    """How a project is built plainly and trained."""

    requires: tuple[str, ...] = setting((), texts, "A package that your commands need. Repeatable.")


@dataclass(frozen=True, kw_only=True)
class HotspotSettings(ProjectSettings):
    """The settings of `pgo.hotspots`."""

    compiler: str | None = setting(
        None, text, "gcc, clang, rustc, or a name or path. Default: $CC, or the system's own."
    )
    out: str = setting("dist", text, "The folder for the report and the profile. Default: dist.")
    simulate: bool = setting(
        False,
        switch,
        "Have Valgrind simulate mispredictions and cache misses, at 50 times the training's time.",
        saved=False,
    )


@dataclass(frozen=True, kw_only=True)
class TrySettings(MeasureSettings):
    """The settings of `pgo.try`. A metric or a command that is not given is the last run's."""

    source: str = setting(".", text, "The folder of the last run. Default: this one.")
    patch: str | None = setting(
        None, text, "A diff to try, as if it were applied with patch -p1.", saved=False
    )
    plain: bool = setting(
        False,
        switch,
        "Compare plain builds, which is quicker than the winner's recipe.",
        saved=False,
    )
    eval: tuple[str, ...] = setting((), texts, "A shell command to compare on. Repeatable.")
    ignore_output: tuple[str, ...] = setting(
        (), texts, "Lines of output that match this regular expression may differ. Repeatable."
    )


@dataclass(frozen=True, kw_only=True)
class CodeSettings:
    """What an instrumented and an optimised build must have in common."""

    lto: bool | None = setting(
        None, switch, "Require link-time optimisation. Default: wherever it works."
    )
    cflags: str = setting("", text, "More flags for the instrumented and the optimised build.")
    cpu: str = setting(
        "auto",
        text,
        "x86-64-v3 or native for a build that needs such a processor, or baseline. "
        "auto (default) is baseline, or with --profile the bundle's choice.",
    )
    repair: bool = setting(False, switch, "Run auditwheel on the wheel.")
    manylinux: str | None = setting(
        None,
        text,
        "Build wheels to publish, for glibc 2_17, 2_28, 2_34 or 2_39, or auto for the "
        "project's own. It installs that toolchain, and follows [tool.cibuildwheel].",
    )
    target: str | None = setting(
        None, text, "Build for another processor: aarch64-linux-gnu or x86_64-linux-gnu."
    )


@dataclass(frozen=True, kw_only=True)
class InstrumentSettings(CodeSettings, SourceSettings):
    """The settings of `pgo.instrument`."""

    compiler: str | None = setting(
        None, text, "gcc, clang, rustc, or a name or path. Default: $CC, or the system's own."
    )
    atomic: bool = setting(
        False, switch, "Lose no counts where threads run the same code, and be slower.", saved=False
    )
    out: str = setting(
        "instrumented", text, "The folder for the build. Default: instrumented.", saved=False
    )


@dataclass(frozen=True, kw_only=True)
class BuildSettings(CodeSettings, ProjectSettings, VerifySettings, SuiteSettings, RemedySettings):
    """The settings of `pgo.build`."""

    eval: tuple[str, ...] = setting(
        (), texts, "A shell command to compare on. Repeatable. Default: the training commands."
    )
    out: str = setting(
        "dist", text, "The folder for the build, the profile bundle and the reports. Default: dist."
    )
    profile: str | None = setting(
        None, text, "Build from this profile bundle, a file or a published URL, without training."
    )
    counts: tuple[str, ...] = setting(
        (),
        texts,
        "A folder or an archive with the counts of a build by pgo.instrument, as PATH or "
        "PATH:WEIGHT. Repeatable.",
    )
    max_stale: float = setting(
        0.0,
        number,
        "With --profile or --counts, the share of the counts that may no longer fit. Default: 0.",
    )
    runner: str | None = setting(
        None, text, "With --target, the command that starts a program for it. Default: qemu."
    )
    keep_plain: bool = setting(False, switch, "Also put the plain build in --out, under plain/.")
    bolt: bool = setting(False, switch, "Rearrange the linked binaries with BOLT.")
    tune: bool = setting(False, switch, "Search for the fastest compiler and flags.")
    race: bool = setting(
        False,
        switch,
        "Also try the compilers and remedies from which the time profile expects no gain.",
    )
    budget: float | None = setting(
        None,
        duration,
        "The time to spend comparing (default: 60s), or with --tune in all (default: 15m).",
    )


@dataclass(frozen=True, kw_only=True)
class EngineSettings:
    """Where the jobs of `pgo.build` run."""

    engine: str | None = setting(None, text, "local, slurm, dask, sge, lsf or pbs.")
    workers: int | None = setting(None, count, "The maximum number of jobs at once.")
    partition: str | None = setting(None, text, "The partition or queue.")
    scheduler: str | None = setting(None, text, "The address of the Dask scheduler.")


@dataclass(frozen=True, kw_only=True)
class BackendSettings:
    """The settings that only `hotforge.pgo.backend` has."""

    backend: str | None = setting(
        None, text, "The real back end, which `hotforge.pgo.backend` wraps."
    )
    backend_path: tuple[str, ...] = setting((), texts, "That back end's `backend-path`.")


@dataclass(frozen=True, kw_only=True)
class LlvmSettings(VerifySettings, RemedySettings):
    """The settings of `pgo.llvm`, which only flags give."""

    source: str = setting(".", text, "An llvm-project tree. Default: this folder.")
    tool: str = setting("clang", text, "The program to optimise. Default: clang.")
    projects: str | None = setting(None, str, "LLVM_ENABLE_PROJECTS. Default: the tool's own.")
    targets: str = setting("Native", str, "LLVM_TARGETS_TO_BUILD. Default: Native.")
    define: tuple[str, ...] = setting(
        (), texts, "NAME=VALUE for CMake, in every stage. Repeatable."
    )
    compiler: str | None = setting(
        None, text, "The host compiler. Default: clang if it can profile, else gcc."
    )
    thinlto: bool = setting(False, switch, "Add ThinLTO.")
    bolt: bool = setting(False, switch, "Then lay the program out with BOLT.")
    train: tuple[str, ...] = setting(
        (), texts, "A shell command that runs the tool. Repeatable. Default for clang: C and C++."
    )
    eval: tuple[str, ...] = setting((), texts, "A shell command to compare on. Repeatable.")
    revision: str | None = setting(
        None, text, "What to name the profile by. Default: the tree's revision, or its version."
    )
    out: str = setting("dist", text, "The folder for the program and the profile. Default: dist.")
    work: str | None = setting(
        None, text, "The folder for the builds and the job store. Default: llvm-work in --out."
    )


@dataclass(frozen=True, kw_only=True)
class AppSettings(TrainingSettings, VerifySettings, SuiteSettings):
    """The settings of `pgo.app`."""

    requirements: str = setting(
        ".", text, "A requirements file, a pylock.toml, or a project's folder (default: this one)."
    )
    eval: tuple[str, ...] = setting(
        (), texts, "A shell command to compare on. Repeatable. Default: the training commands."
    )
    python: tuple[str, ...] = setting(
        (), texts, "The Python that the application runs on. Default: the running one."
    )
    min_share: float = setting(
        0.03, number, "The share of the time at which a package is built. Default: 0.03."
    )
    out: str = setting("dist", text, "The folder for the wheels. Default: dist.")


@dataclass(frozen=True, kw_only=True)
class ExportSettings:
    """The settings of `pgo.export`, which only flags give."""

    profile: tuple[str, ...] = setting(
        (), texts, "The profile bundle, a file or a published URL. For wheels, one for each Python."
    )
    to: str = setting("pgo", text, "The folder to write, inside the project. Default: pgo.")
    source: str | None = setting(
        None, text, "Build this source with the files once, and confirm that the profile applies."
    )
    build: str | None = setting(None, text, "As for pgo.build, with --source.")
    option: tuple[str, ...] = setting((), texts, "As for pgo.build, with --source. Repeatable.")
    also_build: tuple[str, ...] = setting((), texts, "As for pgo.build, with --source. Repeatable.")
    prefix: str | None = setting(None, text, "As for pgo.build, with --source.")
    max_stale: float = setting(
        0.1, number, "The share of the counts that may go unused in that build. Default: 0.1."
    )


SCHEMA: Schema = {"pgo": keys_of(AppSettings, BuildSettings, EngineSettings, BackendSettings)}
