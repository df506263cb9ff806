"""Turns what the user asked for, and what the machine has, into a plan. Nothing is built here."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from hotforge import probes
from hotforge.core import MissingError, UsageError
from hotforge.core.errors import raise_missing, require_linux
from hotforge.pgo import bundle as bundles
from hotforge.pgo import interpreter, publishing, toolchains, wrappers
from hotforge.pgo import origin as origins
from hotforge.pgo.comparison import DEFAULT_TIMEOUT, Method
from hotforge.pgo.toolchains.base import Toolchain

PathArgument = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of `hotforge.pgo.build`."""

    source: PathArgument = "."
    train: str | Sequence[str] = ()
    eval: str | None = None
    check: str | None = None
    requires: str | Sequence[str] = ()
    out: PathArgument = "dist"
    profile: PathArgument | None = None
    python: PathArgument | None = None
    compiler: str | None = None
    lto: bool = False
    cflags: str = ""
    metric: str = "wall"
    higher_is_better: bool = False
    budget: float | None = None
    timeout: float = DEFAULT_TIMEOUT
    fresh: bool = False


@dataclass(frozen=True, kw_only=True)
class Plan:
    origin: origins.Origin
    python: interpreter.Interpreter
    toolchain: Toolchain
    flags: tuple[str, ...]
    """Given to the instrumented and the optimised build alike."""
    bundle: bundles.Bundle | None
    train: tuple[str, ...]
    evaluate: tuple[str, ...]
    compared_on: str | None
    check: str | None
    requires: tuple[str, ...]
    method: Method
    cwd: Path
    out: Path
    jobs: int
    salt: str
    """Part of the cache keys. A new one makes every stage run again."""
    notes: tuple[str, ...]

    def stages(self) -> dict[str, str]:
        """Each stage that will run, with what it does."""
        flags = self.toolchain.generate_flags(), self.toolchain.use_flags(Path("PROFILE"))
        instrument, use = (f"adds {shlex.join([*self.flags, *each])}" for each in flags)
        trains = self.bundle is None
        stages = {
            "plain build": self.evaluate and "the project's own flags",
            "instrumented build": trains and instrument,
            "training": trains and "; ".join(self.train),
            "merge": trains and "one profile from all processes",
            "optimised build": use,
            "check": self.check,
            "comparison": self.evaluate and f"{'; '.join(self.evaluate)} ({self.method.metric})",
        }
        return {name: str(what) for name, what in stages.items() if what}


def make(request: Request) -> Plan:
    require_linux()
    train = _many(request.train)
    if not train and not request.profile:
        raise UsageError("there is nothing to train on", "give --train CMD, or --profile BUNDLE")
    if not all(command.strip() for command in train):
        raise UsageError("a training command is empty", "give --train a command")
    method = Method(
        metric=request.metric,
        higher_is_better=request.higher_is_better,
        budget=request.budget,
        timeout=request.timeout,
    )
    origin = origins.parse(os.fspath(request.source))
    requires = tuple(each for text in _many(request.requires) for each in _requirements(text))
    out = _output_folder(request.out)
    bundle = _bundle(os.fspath(request.profile)) if request.profile else None
    python, toolchain = _tools(request, origin, bundle)
    notes = wrappers.notes_on_environment()
    if not request.eval and train:
        notes.append("no --eval: comparing on the training command, which flatters the result")
    elif not request.eval:
        notes.append("no --eval: the wheel is not compared with a plain build")
    return Plan(
        origin=origin,
        python=python,
        toolchain=toolchain,
        flags=_flags(request, toolchain, bundle),
        bundle=bundle,
        train=train,
        evaluate=(request.eval,) if request.eval else train,
        compared_on="eval" if request.eval else "train" if train else None,
        check=request.check,
        requires=requires,
        method=method,
        cwd=Path.cwd(),
        out=out,
        jobs=probes.probe("cpus").value or 1,
        salt=os.urandom(8).hex() if request.fresh else "",
        notes=tuple(notes),
    )


def _bundle(name: str) -> bundles.Bundle:
    if not publishing.is_published(name):
        return bundles.read(Path(name).expanduser())
    with tempfile.TemporaryDirectory() as folder:
        return bundles.read(publishing.fetch(name, Path(folder)))


def _many(value: str | Sequence[str]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value)


def _requirements(text: str) -> list[str]:
    """One requirement or local path, or several parted by commas or spaces."""
    if ("/" in text or text.endswith(".whl")) and os.path.exists(text):
        return [os.path.abspath(text)]
    for words in ([text], re.split(r"[\s,]+(?=[A-Za-z])(?![^\[]*\])", text.strip())):
        try:
            return [str(Requirement(word)) for word in words]
        except InvalidRequirement:
            continue
    raise UsageError(
        f"--requires cannot be {text!r}",
        "give a requirement such as numpy>=2, or the path of a wheel or a project",
    )


def _output_folder(name: PathArgument) -> Path:
    out = Path(name).expanduser().resolve()
    nearest = next(each for each in (out, *out.parents) if os.path.exists(each))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise UsageError(f"{nearest} is not a folder that you can write to", "choose another --out")
    return out


def _tools(
    request: Request, origin: origins.Origin, bundle: bundles.Bundle | None
) -> tuple[interpreter.Interpreter, Toolchain]:
    missing = []
    compiler = request.compiler
    if bundle and not compiler:
        versioned = f"{bundle.compiler_family}-{bundle.compiler_version[0]}"
        compiler = versioned if shutil.which(versioned) else bundle.compiler_family
    try:
        python = interpreter.find(os.fspath(request.python or ""))
    except MissingError as error:
        missing.append(error)
    try:
        toolchain = toolchains.find(compiler, lto=request.lto, instrumenting=bundle is None)
    except MissingError as error:
        missing.append(error)
    if origin.kind == "git" and not shutil.which("git"):
        missing.append(MissingError("there is no git to fetch the source with", "install git"))
    raise_missing(missing)
    if bundle:
        bundle.require_usable_by(toolchain, python)
    return python, toolchain


def _flags(
    request: Request, toolchain: Toolchain, bundle: bundles.Bundle | None
) -> tuple[str, ...]:
    asked = toolchain.lto_flags() if request.lto else []
    asked += wrappers.split_flags(request.cflags, "--cflags")
    if bundle is None:
        return (*toolchain.tuning, *asked)
    if new := [flag for flag in asked if flag not in bundle.flags]:
        raise UsageError(
            f"the profile was made without {shlex.join(new)}, and flags must be equal "
            "in the instrumented and the optimised build",
            f"leave out --lto and --cflags, {bundles.RETRAIN}",
        )
    return bundle.flags
