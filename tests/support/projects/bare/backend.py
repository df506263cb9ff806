"""A back end that ignores CC and CFLAGS, and builds by absolute paths in a new folder."""

import os
import subprocess
import sysconfig
import tempfile
import zipfile
from pathlib import Path

CC = "cc"
FLAGS = ["-O2", "-fPIC"]
ONE_CALL = False


def compile_to(library):
    cc = [CC, *FLAGS, "-I", sysconfig.get_path("include")]
    inputs = [os.path.abspath(name) for name in ("core.c", "other.c")]
    if not ONE_CALL:
        objects = [library.with_name(f"{Path(source).stem}.o") for source in inputs]
        for source, target in zip(inputs, objects, strict=True):
            subprocess.run([*cc, "-c", source, "-o", target], check=True)
        inputs = objects
    subprocess.run([*cc, "-shared", *inputs, "-o", library], check=True)


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    library = Path(tempfile.mkdtemp(), "_core" + sysconfig.get_config_var("EXT_SUFFIX"))
    compile_to(library)
    python = "cp" + sysconfig.get_config_var("py_version_nodot")
    tag = f"{python}-{python}-{sysconfig.get_platform().replace('-', '_')}"
    files = {
        "tiny/__init__.py": Path("tiny/__init__.py").read_bytes(),
        f"tiny/{library.name}": library.read_bytes(),
        "tiny-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
        "tiny-1.0.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    files["tiny-1.0.dist-info/RECORD"] = "".join(f"{name},,\n" for name in files)
    with zipfile.ZipFile(Path(wheel_directory, name := f"tiny-1.0-{tag}.whl"), "w") as wheel:
        for path, content in files.items():
            wheel.writestr(path, content)
    return name
