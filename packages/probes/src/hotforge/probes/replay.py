"""The format of host recordings, and a machine that answers from one."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

from hotforge.core.errors import UsageError
from hotforge.probes import text
from hotforge.probes.result import Unknown

FORMAT = "hotforge-host"
VERSION = 1
MAX_BYTES = 16 << 20


class RecordedMachine:
    def __init__(self, answers: Mapping[str, Any]) -> None:
        self.answers = answers

    def answer(self, question: str, subject: Any, **options: Any) -> Any:
        try:
            answer = self.answers[answer_key(question, subject)]
        except KeyError:
            raise Unknown(
                f"the recording has no answer to: {answer_key(question, subject)}",
                "record the machine again, with this version of hotforge and its plug-ins",
            ) from None
        if question == "names":
            return [name for name in answer if re.fullmatch(options["keep"], name)]
        return text.matches(options["keep"], answer) if question == "read" and answer else answer


def answer_key(question: str, subject: object) -> str:
    parts = subject if isinstance(subject, tuple) else (subject,)
    return " ".join([question, *(str(part) for part in parts if part is not None)])


def load(path: str | os.PathLike[str]) -> RecordedMachine:
    """Read a recording. Raise `UsageError` if the file is not one."""
    fix = "give a file that probes.record wrote"
    try:
        with open(path, "rb") as stream:
            data = stream.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
        document = json.loads(data)
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise ValueError("it is of another format")
        if (version := document.get("version")) != VERSION:
            fix = "upgrade hotforge"
            raise ValueError(f"it is of version {version}, and this hotforge reads {VERSION}")
        if not isinstance(document.get("answers"), dict):
            raise ValueError("it has no answers")
    except (OSError, ValueError, RecursionError) as problem:
        raise UsageError(f"cannot read the recording {path}: {problem}", fix) from None
    return RecordedMachine(document["answers"])
