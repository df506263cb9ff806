import os
from pathlib import Path

import pytest

import helpers
from hotforge import probes


class Machine:
    """A folder that stands for / and another that is all of PATH."""

    def __init__(self, folder):
        self.root, self.bin = folder / "the root", folder / "tools/bin"
        self.root.mkdir()
        self.environ = {"PATH": str(self.bin), "HOME": str(folder)}

    def write(self, files):
        for name, content in files.items():
            path = self.root / name.lstrip("/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)

    def tool(self, name, output="", body=""):
        path = self.root / name[1:] if name.startswith("/") else self.bin / name
        return helpers.script(path, body or f"/bin/cat <<'END'\n{output}\nEND")

    def host(self):
        return probes.Host(self.root, environ=self.environ)

    def probe(self, name, **options):
        return probes.probe(name, host=self.host(), **options)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture
def plugin(monkeypatch):
    """Installs probes by entry point, from source text."""

    def install(source, *names):
        module = f"plugin_{os.urandom(4).hex()}"
        info = Path(f"site/{module}-1.0.dist-info")
        info.mkdir(parents=True)
        header = "from hotforge.probes import *\n"
        Path(f"site/{module}.py").write_text(header + source)
        lines = "".join(f"{name} = {module}:{name}\n" for name in names)
        (info / "entry_points.txt").write_text(f"[hotforge.probes]\n{lines}\n[other]\nx = y:z\n")
        monkeypatch.syspath_prepend(os.path.abspath("site"))

    return install
