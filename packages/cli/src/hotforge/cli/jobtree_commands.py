"""`jobTreeRun`, `jobTreeStatus` and `jobTreeStats`, the commands of Benedict Paten's jobTree."""

import argparse
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from invoke import Context, Exit

from hotforge.cli import contract, job_tasks
from hotforge.jobtree.compat import options, running, target

_ENGINE_OPTIONS = {"batchSystem", "bigBatchSystem", "maxThreads", "maxCpus", "maxMemory", "jobTime"}


def run() -> None:
    """Resume a job tree, or start one that runs --command."""
    parser = _parser(run.__doc__, every_option=True)
    chosen, given = _parse(parser), _given(parser)
    with _exiting(), contract.running(as_json=False, shows_progress=False):
        has_tree = os.path.exists(os.path.join(chosen.jobTree, "jobs.sqlite"))
        first = target.shell(chosen.command) if chosen.command else None
        # As in jobTree, failed jobs leave the status at 0: loops ask jobTreeStatus about them.
        running.run(
            first,
            chosen,
            stored_engine=has_tree and not given & _ENGINE_OPTIONS,
            stored_retries=has_tree and "retryCount" not in given,
        )


def status() -> None:
    """Show a job tree and its failures, as `hotforge jobs.status` does."""
    parser = _parser(status.__doc__)
    parser.add_argument("--verbose", action="store_true", help="Not needed: logs are always shown.")
    parser.add_argument(
        "--failIfNotComplete", action="store_true", help="Exit with 1 unless every job is done."
    )
    chosen = _parse(parser)
    with _exiting():
        job_tasks.status(Context(), chosen.jobTree, fail_if_not_complete=chosen.failIfNotComplete)


def stats() -> None:
    """Show time and memory by job class, as `hotforge jobs.stats` does."""
    parser = _parser(stats.__doc__)
    parser.add_argument("--outputFile", help="Write the table to this file too.")
    parser.add_argument("--pretty", "--human", "--cache", action="store_true", help="Not needed.")
    chosen = _parse(parser)
    with _exiting():
        with redirect_stdout(io.StringIO()) as table:
            job_tasks.stats(Context(), chosen.jobTree)
        with contract.running(as_json=False) as output:
            if chosen.outputFile:
                Path(chosen.outputFile).write_text(table.getvalue(), encoding="utf-8")
            output.result({}, table.getvalue().rstrip("\n"))


def _parser(description: str | None, *, every_option: bool = False) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", nargs="?", help="The same as --jobTree.")
    if not every_option:
        parser.add_argument("--jobTree", default="./jobTree", help="The store's folder.")
    options.add_to(parser, only_logging=not every_option)
    return parser


def _parse(parser: argparse.ArgumentParser) -> argparse.Namespace:
    chosen = parser.parse_args()
    chosen.jobTree = chosen.folder or chosen.jobTree
    return chosen


def _given(parser: argparse.ArgumentParser) -> set[str]:
    """Return the options that the command line names, even with their default values."""
    blank = argparse.Namespace(**dict.fromkeys(vars(parser.parse_args([]))))
    found = vars(parser.parse_args(namespace=blank))
    return {name for name, value in found.items() if value is not None}


@contextmanager
def _exiting() -> Iterator[None]:
    try:
        yield
    except Exit as error:
        print(error.message, file=sys.stderr)
        sys.exit(error.code)
