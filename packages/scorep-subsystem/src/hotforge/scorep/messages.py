"""Messages from inside the measured program, which may have replaced or closed `sys.stderr`."""

import os

_already_said: set[str] = set()


def say(text: str) -> None:
    try:  # noqa: SIM105 (contextlib is slow to import, and its frames would be recorded)
        os.write(2, text.encode(errors="backslashreplace") + b"\n")
    except OSError:
        pass


def warn_once(text: str) -> None:
    if text not in _already_said:
        _already_said.add(text)
        say(f"warning: {text}")
