"""The `hotforge` command."""

import re
import sys

from invoke import Collection, Exit, ParseError, Program

from hotforge.cli import namespace
from hotforge.core.errors import suggest

_OWN_OPTIONS = ("complete", "print-completion-script", "help", "list", "version")


class _Program(Program):
    def print_help(self) -> None:
        """Without invoke's options for running shell commands, which no task here follows."""
        print(f"Usage: {self.binary} TASK [FLAGS]\n\nOptions:\n")
        context = self.initial_context
        self.print_columns([context.help_for(f"--{name}") for name in _OWN_OPTIONS])
        self.list_tasks()

    def print_version(self) -> None:
        from importlib.metadata import distributions

        found = (each for name in ("hotforge", "hotforge-cli") for each in distributions(name=name))
        print("hotforge", next(found).version)

    def parse_core(self, argv: list[str] | None) -> None:
        try:
            super().parse_core(argv)
        except ParseError as error:
            raise Exit(f"error: {error}\nFix: see {self.binary} --help", 2) from None

    def parse_tasks(self) -> None:
        try:
            super().parse_tasks()
        except (ParseError, ValueError) as error:
            raise Exit(self._usage(str(error)), 2) from None

    def parse_cleanup(self) -> None:
        if self.args.dry.value:
            raise Exit("error: --dry would not stop the task from running\nFix: use --dry-run", 2)
        try:
            super().parse_cleanup()
        except ParseError as error:
            raise Exit(self._usage(str(error)), 2) from None

    def _usage(self, problem: str) -> str:
        tasks = {each.name or "": each for each in self.collection.to_contexts()}
        task = next((word for word in self.argv if word in tasks), None)
        fix = f"see {self.binary} {task} --help" if task else f"see {self.binary} --help"
        if unknown := re.match(r"No idea what '(.*)' is", problem):
            word = unknown[1]
            if not task:
                problem, fix = f"unknown task {word}", suggest(word, tasks)
            elif word.startswith("-"):
                problem, fix = f"{task} has no flag {word}", suggest(word, tasks[task].flags)
            else:
                problem, fix = f"{word!r} follows no flag", f"quote a value with spaces, and {fix}"
        elif lacking := re.match(r"Flag <Argument: (\w+).* needed value", problem):
            problem = f"--{lacking[1].replace('_', '-')} needs a value"
        return f"error: {problem}\nFix: {fix}"


def main(tasks: Collection | None = None, binary: str = "hotforge") -> None:
    _Program(namespace=tasks or namespace(), binary=binary, binary_names=[binary]).run(sys.argv)
