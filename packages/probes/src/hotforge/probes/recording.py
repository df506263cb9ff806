"""Records what the probes read from a machine, with secrets removed."""

import json
import re
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from hotforge.core import files
from hotforge.probes import runner
from hotforge.probes.host import DEFAULT_TIMEOUT, Host
from hotforge.probes.replay import FORMAT, VERSION, answer_key
from hotforge.probes.result import Result

_HIDDEN = "HIDDEN"
_SECRET_NAME = r"TOKEN|SECRET|PASSW|PASSPHRASE|_PASS\b|CREDENTIAL|_KEY|APIKEY|AUTH(?!OR)|JWT|COOKIE"
_MIN_SECRET_LENGTH = 6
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
        key = answer_key(question, subject)
        with self.lock:
            # Probes keep different parts of one file or folder.
            if (before := self.answers.get(key)) and question == "names":
                saved = sorted({*before, *answer})
            elif before and question == "read":
                saved = before if (answer or "") in before else before + answer
            self.answers[key] = saved
        return answer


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
        if re.search(_SECRET_NAME, name, re.IGNORECASE) and len(value) >= _MIN_SECRET_LENGTH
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
