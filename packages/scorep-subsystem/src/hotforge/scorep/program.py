"""Runs the user's script or module as Python itself would."""

from __future__ import annotations

import builtins
import os
import sys
from importlib.machinery import SourceFileLoader

from hotforge.core.errors import UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_OWN_FILES = (os.path.dirname(__file__), "<frozen runpy>")


def load(words: list[str]) -> Callable[[Callable[[], None]], None]:
    """Return a function that runs the program, given what to call just before its first line."""
    is_module = words[0] == "-m"
    path = os.path.abspath(words[0])
    if not is_module and not os.path.exists(path):
        raise UsageError(f"there is no script {words[0]}", "give its path, or -m MODULE")

    def run(begin: Callable[[], None]) -> None:
        import runpy  # Loaded already under -m, and not needed by a child process.

        main = type(sys)("__main__")
        vars(main)["__builtins__"] = builtins
        sys.modules["__hotforge_main__"], sys.modules["__main__"] = sys.modules["__main__"], main
        sys.argv[:] = ["-m", *words[2:]] if is_module else words
        run_as_main = vars(runpy)["_run_module_as_main"]
        try:
            if is_module:
                begin()
                run_as_main(words[1])
            elif os.path.isdir(path) or path.endswith((".zip", ".pyz")):
                sys.path[: not sys.flags.safe_path] = [path]
                begin()
                run_as_main("__main__", False)
            else:
                if not sys.flags.safe_path:
                    sys.path[0] = os.path.dirname(os.path.realpath(path))
                loader = SourceFileLoader("__main__", path)
                vars(main).update(__file__=path, __cached__=None, __loader__=loader)
                code = compile(loader.get_data(path), path, "exec", dont_inherit=True)
                begin()
                exec(code, vars(main))
        except (Exception, KeyboardInterrupt) as error:
            frames = error.__traceback__
            while frames and frames.tb_frame.f_code.co_filename.startswith(_OWN_FILES):
                frames = frames.tb_next
            sys.excepthook(type(error), error.with_traceback(frames), frames)
            sys.exit(1 if isinstance(error, Exception) else 130)

    return run


def imports_bindings(words: list[str]) -> bool:
    """Whether the program is a script with a line that imports Score-P's bindings."""
    if not os.path.isfile(words[0]):
        return False
    with open(words[0], "rb") as script:
        for line in script:
            first_words = line.removeprefix(b"\xef\xbb\xbf").replace(b".", b" ").split()[:2]
            if first_words in ([b"import", b"scorep"], [b"from", b"scorep"]):
                return True
    return False


def run_instrumenter_file(path: str) -> None:
    """Run the script that --instrumenter-file names, in a namespace of its own."""
    with open(path, "rb") as script:
        code = compile(script.read(), path, "exec", dont_inherit=True)
    exec(code, {"__name__": "__instrumenter_file__", "__file__": path})
