"""Remembers one call of the compiler, so that a later build can repeat its result.

The monitor lists every path that the call uses. This file judges those in the workspace, and
`builders/objects.py` judges all others once for the whole build.
"""

import hashlib
import marshal
import os

FACTS, USED = "facts", "used"
"""The files in a call's folder, beside its numbered outputs."""
MISSING = "missing"
"""The state of a path at which there is nothing."""
STAND_INS = "stand-ins"
"""A folder in the workspace with calls of the plain build, by role: `builders/stand_ins.py`."""
MENTIONS_DATE = (b"__DATE__", b"__TIME__")

_TRACE = "hotforge-unit"
"""Once a process has looked at a file of this name, the monitor adds its records to that file."""
_VARIABLES = (
    "GCC", "COMPILER_", "COLLECT_", "CLANG", "CCC_", "LLD_", "LD", "GNUTARGET", "CPATH",
    "C_INCLUDE", "CPLUS_", "LIBRARY_PATH", "DEPENDENCIES_", "SUNPRO_",
)  # fmt: skip
"""How the names begin of the variables that compilers, assemblers and linkers read."""
_COMPILED = (b"\x7fELF", b"!<arch>", b"BC\xc0\xde")


class Memo:
    def __init__(self, root: str, home: str, command: list[str], env: dict[str, str]) -> None:
        """`home` has a folder for each call. `env` has only that part of PATH which matters."""
        self.root, self.name = root + "/", os.fsencode(os.path.basename(root))
        self.date = env.get("SOURCE_DATE_EPOCH")
        self.is_link = "-c" not in command
        self.command = os.fsencode("\0".join(command))
        variables = [
            f"{n}={env[n]}" for n in sorted(env) if n.startswith(_VARIABLES) or n == "PATH"
        ]
        # A macro's text may end up compressed, where the workspace's name cannot be replaced.
        macros = [b for a, b in zip(["", *command], command, strict=False) if "-D" in (a, b[:2])]
        words = [each.replace(root, "") for each in (os.getcwd(), *command, *variables)]
        self.folder = os.path.join(home, _key([*words, *macros]))
        # These words tell what a call makes and from what, with any compiler and in any stage.
        role = [
            word.replace(root, "")
            for before, word in zip(["", *command], command, strict=False)
            if before in ("-o", "-D", "-U")
            or word.startswith(("-o", "-D", "-U"))
            or (os.path.abspath(word).startswith(self.root) and os.path.isfile(word))
        ]
        self.role = _key([words[0], *role])

    def repeat(self) -> bytes | None:
        """Write the outputs of the same call on the same inputs, and return what it printed."""
        printed = self._repeat(f"{self.root}{STAND_INS}/{self.role}", is_stand_in=True)
        if (
            printed is None
            and (printed := self._repeat(self.folder, is_stand_in=False)) is not None
        ):
            _write(f"{self.folder}/{USED}", b"")
        return printed

    def _repeat(self, folder: str, *, is_stand_in: bool) -> bytes | None:
        """A link that stands in for another does so whatever the code that it would have linked."""
        if not os.path.exists(f"{folder}/{FACTS}"):
            return None
        facts = marshal.loads(_read(f"{folder}/{FACTS}"))
        if facts["date"] not in (None, self.date):
            return None
        inputs = {} if is_stand_in and self.is_link else facts["inputs"]
        if any(self._state(self.root + path)[0] != was for path, was in inputs.items()):
            return None
        for number, (path, mode) in enumerate(facts["outputs"]):
            if os.path.lexists(self.root + path):
                os.unlink(self.root + path)
            content = _read(f"{folder}/{number}").replace(facts["name"], self.name)
            _write(self.root + path, content, mode)
        return bytes(facts["printed"]).replace(facts["name"], self.name)

    def watch(self) -> None:
        """Have the monitor list all that this process and its children use from now on."""
        os.makedirs(self.folder, exist_ok=True)
        for name in os.listdir(self.folder):
            os.unlink(f"{self.folder}/{name}")
        _write(f"{self.folder}/{_TRACE}", b"")
        self.started = os.stat(f"{self.folder}/{_TRACE}").st_ctime_ns

    def remember(self, printed: bytes) -> None:
        """Keep the call's result, unless it did anything that cannot be repeated."""
        records = os.fsdecode(_read(f"{self.folder}/{_TRACE}")).split("\0")[:-1]
        os.unlink(f"{self.folder}/{_TRACE}")
        outside, read, opened, written = set(), set(), set(), set()
        for record in records:
            letter, path = record[0], record[1:]
            if letter == "T" or path.startswith((f"{self.root}thinlto", "/dev/null", self.folder)):
                continue
            if letter not in "rsxelpwu":
                return
            if not (path + "/").startswith(self.root):
                if letter in "wu":
                    return
                outside.add(record)
            elif letter == "l" or (letter == "w" and path in opened):
                return
            elif letter == "w":
                written.add(path)
            elif path not in written:
                if letter == "u":
                    return
                read.add(path)
                opened.update([path] * (letter == "r"))
        outputs = sorted(filter(os.path.isfile, written))
        inputs, texts = {}, [self.command]
        for path in read - written:
            if not any(os.path.samefile(path, each) for each in outputs if os.path.isfile(path)):
                inputs[path[len(self.root) :]], text = self._state(path)
                texts.append(text)
                if os.path.isfile(path) and os.stat(path).st_ctime_ns >= self.started:
                    return
        if not outputs or any(b"__TIMESTAMP__" in text for text in texts):
            return
        for number, path in enumerate(outputs):
            _write(f"{self.folder}/{number}", _read(path))
        has_date = any(word in text for word in MENTIONS_DATE for text in texts)
        facts = {
            "name": self.name,
            "role": self.role,
            "date": self.date if has_date else None,
            "inputs": inputs,
            "outside": sorted(outside),
            "outputs": [
                (path[len(self.root) :], os.stat(path).st_mode & 0o777) for path in outputs
            ],
            "printed": printed,
        }
        _write(f"{self.folder}/{FACTS}.new", marshal.dumps(facts))
        os.rename(f"{self.folder}/{FACTS}.new", f"{self.folder}/{FACTS}")
        _write(f"{self.folder}/{USED}", b"")

    def _state(self, path: str) -> tuple[str, bytes]:
        """What a path holds, in words, and the content if that may be source."""
        if not os.path.isfile(path):
            kind = "folder" if os.path.isdir(path) else "special"
            return kind if os.path.exists(path) else MISSING, b""
        content = _read(path)
        if content.startswith(_COMPILED):
            return digest_of_code(content, self.name), b""
        return hashlib.sha256(content).hexdigest(), content


def digest_of_code(content: bytes, workspace_name: bytes) -> str:
    return hashlib.sha256(content.replace(workspace_name, b"")).hexdigest()


def _key(words: list[str]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(words))).hexdigest()[:32]


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as stream:
        return stream.readall()


def _write(path: str, content: bytes, mode: int = 0o600) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as stream:
        stream.write(content)
