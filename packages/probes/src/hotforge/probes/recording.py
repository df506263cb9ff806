"""Saves what the probes asked of a machine, and answers from that later."""

import json
import os
import re
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from hotforge.core import UsageError, files
from hotforge.probes import runner, text
from hotforge.probes.host import DEFAULT_TIMEOUT, Host
from hotforge.probes.result import Result, Unknown

FORMAT = "hotforge-host"
VERSION = 1
MAX_BYTES = 16 << 20

_HIDDEN = "HIDDEN"
_SECRET_NAME = r"TOKEN|SECRET|PASSW|PASSPHRASE|_PASS\b|CREDENTIAL|_KEY|APIKEY|AUTH(?!OR)|JWT|COOKIE"
_SHORTEST_SECRET = 6
_SECRET_TEXT = (
    r"(://)[^/\s@]+(?=@)",
    rf"(?i)((?:{_SECRET_NAME})\w*[=:] ?)[^\s:;,/\"']+",
    r"(?i)()[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
)


class _Recorder(Host):
    def __init__(self, host: Host) -> None:
        vars(self).update(vars(host))
        self.answers: dict[str, Any] = {}
        self.lock = threading.Lock()

    def _answer(self, question: str, subject: Any, **options: Any) -> Any:
        answer = saved = super()._answer(question, subject, **options)
        if question == "env" and answer and re.search(_SECRET_NAME, subject, re.IGNORECASE):
            saved = _HIDDEN
        key = _key(question, subject)
        with self.lock:
            # Probes keep different parts of one file or folder.
            if (before := self.answers.get(key)) and question == "names":
                saved = sorted({*before, *answer})
            elif before and question == "read":
                saved = before if (answer or "") in before else before + answer
            self.answers[key] = saved
        return answer


class _Replay(Host):
    def __init__(self, answers: Mapping[str, Any]) -> None:
        super().__init__(environ={})
        self.answers = answers

    def _answer(self, question: str, subject: Any, **options: Any) -> Any:
        try:
            answer = self.answers[_key(question, subject)]
        except KeyError:
            raise Unknown(
                f"the recording has no answer to: {_key(question, subject)}",
                "record the machine again, with this version of hotforge and its plug-ins",
            ) from None
        if question == "names":
            return [name for name in answer if re.fullmatch(options["keep"], name)]
        return text.kept(options["keep"], answer) if question == "read" and answer else answer


def _key(question: str, subject: object) -> str:
    parts = subject if isinstance(subject, tuple) else (subject,)
    return " ".join([question, *(str(part) for part in parts if part is not None)])


def record(
    path: Path, host: Host, *, launch: bool = False, timeout: float = DEFAULT_TIMEOUT
) -> dict[str, Result[Any]]:
    recorder = _Recorder(host)
    results = runner.probe_all(host=recorder, launch=launch, timeout=timeout)
    scrub = _scrubber(host._machine.environ)
    with recorder.lock:
        answers = {scrub(key): scrub(answer) for key, answer in sorted(recorder.answers.items())}
    document = {"format": FORMAT, "version": VERSION, "answers": answers}
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.replacing(path) as partial:
        partial.write_text(json.dumps(document, indent=1) + "\n")
    return results


def _scrubber(environ: Mapping[str, str]) -> Callable[[Any], Any]:
    secrets = [
        value
        for name, value in environ.items()
        if re.search(_SECRET_NAME, name, re.IGNORECASE) and len(value) >= _SHORTEST_SECRET
    ]

    def scrub(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [*map(scrub, value)]
        if isinstance(value, str):
            for secret in sorted(secrets, key=len, reverse=True):
                value = value.replace(secret, _HIDDEN)
            for pattern in _SECRET_TEXT:
                value = re.sub(pattern, rf"\g<1>{_HIDDEN}", value)
        return value

    return scrub


def load(path: str | os.PathLike[str]) -> Host:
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
    return _Replay(document["answers"])
