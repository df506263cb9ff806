"""`python -m hotforge.scorep`: picks the sink, runs the program, and finishes the result."""

from __future__ import annotations

import marshal
import os
import sys
import time

from hotforge.core.errors import HotforgeError, MissingError, UsageError, require_linux
from hotforge.scorep import (
    build_cache,
    children,
    compat_finder,
    endings,
    extension,
    finishing,
    messages,
    output_folder,
    preloading,
    program,
    ranks,
    spool,
)
from hotforge.scorep.measurement import Measurement
from hotforge.scorep.options import Options
from hotforge.scorep.settings import Settings

START_REPORT = "HOTFORGE_SCOREP_START_FD"
"""A descriptor that is told how the measurement started, or why it did not."""


def main() -> None:
    try:
        require_linux()
        options = Options(sys.argv[1:])
        run = program.load(options.program)
        measurement = _start(options)
    except (HotforgeError, OSError) as error:
        status = getattr(error, "exit_status", 1)
        cause, fix = getattr(error, "cause", str(error)), getattr(error, "fix", "")
        if not _report_start({"cause": cause, "fix": fix, "status": status}):
            messages.say(f"error: {error}")
        sys.exit(status)

    def begin() -> None:
        settings = measurement.settings
        if settings.instrumenter_file:
            settings.program_folder = sys.path[0]
            if measurement.rank_folder:
                settings.save(measurement.rank_folder)
            program.run_instrumenter_file(settings.instrumenter_file)
        measurement.begin()

    run(begin)


def _report_start(facts: dict[str, str | int]) -> bool:
    descriptor = os.environ.pop(START_REPORT, None)
    if descriptor:
        with open(int(descriptor), "wb") as stream:
            marshal.dump(facts, stream)
    return bool(descriptor)


def _output_folder(options: Options, size: int) -> str:
    given = options.last("--out") or os.environ.get("SCOREP_EXPERIMENT_DIRECTORY")
    if not given and size != 1:
        raise UsageError("the ranks need one folder for their result", "give --out DIR")
    return os.path.abspath(given or time.strftime(f"scorep-%Y%m%d-%H%M%S-{os.getpid()}"))


def _wants_scorep(options: Options, launch: ranks.Launch) -> bool:
    if options.switches & {"--builtin", "--require-scorep"}:
        return "--require-scorep" in options.switches
    # Score-P makes one result of several ranks only through MPI.
    is_suited = launch.size == 1 or launch.may_use_mpi or bool(options.scorep)
    return is_suited and bool(build_cache.which("scorep-config"))


def _settings(options: Options, with_scorep: bool) -> Settings:
    settings, switches = Settings(), options.switches
    settings.include = options.values["--include"]
    settings.exclude = options.values["--exclude"]
    settings.auto_filter = "--auto-filter" in switches
    settings.c_calls = "--c-calls" in switches if with_scorep else "--no-c-calls" not in switches
    settings.instrument = "--noinstrumenter" not in switches
    settings.dummy = options.last("--instrumenter-type") == "dummy"
    settings.follow_children = "--no-children" not in switches and not settings.dummy
    if script := options.last("--instrumenter-file"):
        settings.instrumenter_file = os.path.abspath(script)
    filter_file = os.environ.get("SCOREP_FILTERING_FILE")
    if filter_file and not with_scorep:
        settings.filter_file = _read_filter_file(filter_file)
    if style := options.last("--region-names"):
        settings.bindings_names = style == "bindings"
    else:
        settings.names_follow_import = True
        settings.bindings_names = bool(
            filter_file
            or options.last("--instrumenter-type")
            or program.imports_bindings(options.program)
        )
    return settings


def _read_filter_file(path: str) -> str:
    from hotforge.scorep import filters  # It imports re.

    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as stream:
            text = stream.read()
    except OSError as error:
        cause = f"cannot read the filter file {path}: {error.strerror}"
        raise UsageError(cause, "correct SCOREP_FILTERING_FILE, or unset it") from None
    filters.FilterFile(text)  # So that a mistake is found before the output folder is made.
    return text


def _start(options: Options) -> Measurement:
    launch = ranks.launch()
    rank, size = launch.rank, launch.size
    os.environ.pop(children.VARIABLE, None)  # This may be the child of another run.
    with_scorep = preloading.was_relaunched()
    if with_scorep:
        out = os.environ["SCOREP_EXPERIMENT_DIRECTORY"]
    else:
        out = _output_folder(options, size)
        if _wants_scorep(options, launch):
            preloading.relaunch(options, out, launch)
        _require_otf2()
    settings, rank_folder = _settings(options, with_scorep), None
    if not with_scorep:
        settings.extension = extension.python_build(), extension.path()
        rank_folder = output_folder.claim_for_spool(out, rank, size)
        settings.save(rank_folder)
    measurement = Measurement(settings, rank_folder, spool.MAIN)
    _arrange_the_end(
        measurement, finishing.Run(out, rank, size, "--keep-files" in options.switches)
    )
    children.Children(measurement)
    compat_finder.install()
    if rank == 0:
        _announce(options, measurement, out, size)
    _report_start({"out": out, "sink": "scorep" if with_scorep else "builtin"})
    return measurement


def _require_otf2() -> None:
    if not any(finder.find_spec("otf2", None) for finder in sys.meta_path):
        raise MissingError(
            "the built-in recorder needs the otf2 package",
            "install hotforge's extra `scorep`, or put a Score-P on PATH",
        )


def _announce(options: Options, measurement: Measurement, out: str, size: int) -> None:
    if not measurement.rank_folder:
        messages.say(f"hotforge: measuring with Score-P into {out}")
    else:
        is_chosen = "--builtin" in options.switches or build_cache.which("scorep-config")
        why = "" if is_chosen else " (there is no Score-P)"
        messages.say(f"hotforge: measuring with the built-in recorder{why} into {out}")
        if size == ranks.UNKNOWN:
            messages.say(
                "warning: the launcher does not say how many ranks there are, so the events stay "
                "in a form that only scorep.report reads; for an OTF2 trace, set WORLD_SIZE"
            )
        unused = [o for o in options.scorep if not o.startswith(("--mpp", "--thread", "--no"))]
        if unused:
            messages.say(f"warning: only Score-P can follow {' '.join(unused)}")
    if "--verbose" in options.switches:
        messages.say(f"hotforge: the instrumenter is {extension.path()}")
        for name, value in vars(measurement.settings).items():
            messages.say(f"hotforge: {name} = {value!r}")


def _arrange_the_end(measurement: Measurement, run: finishing.Run) -> None:
    # The program's own modules must not hide those that write the result.
    own_path = [os.path.abspath(entry) for entry in sys.path[not sys.flags.safe_path :]]
    exit_at_once = os._exit

    def write_result(error: int) -> None:
        programs_path, sys.path[:] = sys.path[:], own_path
        try:
            if measurement.rank_folder:
                finishing.finish_rank(run, error)
            else:
                finishing.finish_scorep(run, measurement.dropped())
        except (HotforgeError, OSError) as problem:
            messages.say(f"error: the result in {run.out} is not whole: {problem}")
            try:
                sys.stdout.flush()
            finally:
                exit_at_once(1)
        sys.path[:] = programs_path

    ending = endings.Ending(measurement, write_result)
    if measurement.rank_folder:
        measurement.native.catch_sigterm(*finishing.command_after_sigterm(run, own_path))
    else:
        ending.catch_sigterm_for_scorep()
