"""PyTorch extensions and NPU back ends."""

from invoke import Context

from hotforge.cli import contract

_COMMON = {"project": "The project's root folder. Default: this one.", "json": contract.JSON_HELP}
_BUILDING = {
    **_COMMON,
    "python": "The interpreter to build for, with its torch. Default: hotforge's own.",
}


@contract.task({**_COMMON, "package": "The Python package's name. Default: torch_npu."})
def new(_: Context, project: str = ".", package: str = "torch_npu", json: bool = False) -> None:
    """Write a small, complete back end to start from."""
    with contract.running(json) as output:
        from hotforge import npu_build

        root = npu_build.new(project, package=package)
        output.result({"project": root, "package": package}, str(root))


@contract.task(_BUILDING)
def codegen(_: Context, project: str = ".", json: bool = False, python: str | None = None) -> None:
    """Generate the bindings from the operator YAML, or with the project's own script."""
    with contract.running(json) as output:
        from hotforge import npu_build

        changed = npu_build.codegen(project, python=python)
        output.result({"changed": changed}, "\n".join(map(str, changed)) or "nothing changed")


@contract.task(_BUILDING)
def build(_: Context, project: str = ".", json: bool = False, python: str | None = None) -> None:
    """Build a back end, or the extensions of a setup.py, in place."""
    with contract.running(json) as output:
        from hotforge import npu_build

        result = npu_build.build(project, python=python)
        work = f"{len(result.compiled)} files compiled" if result.compiled else "nothing to compile"
        output.result(result._asdict(), f"{result.extension} ({work})")


@contract.task({**_BUILDING, "out": "The folder for the wheel. Default: dist."})
def wheel(
    _: Context, project: str = ".", out: str = "dist", json: bool = False, python: str | None = None
) -> None:
    """Build a wheel, and check that it loads."""
    with contract.running(json) as output:
        from hotforge import npu_build

        path = npu_build.wheel(project, out=out, python=python)
        output.result({"wheel": path}, str(path))


@contract.task(
    {
        **_COMMON,
        "dry_run": "List what would go, and remove nothing.",
        "yes": "Go on although .gitignore has no line # BEGIN NOT-CLEAN-FILES.",
    }
)
def clean(
    _: Context, project: str = ".", dry_run: bool = False, yes: bool = False, json: bool = False
) -> None:
    """Remove what .gitignore matches above its NOT-CLEAN-FILES line."""
    with contract.running(json) as output:
        from hotforge import npu_build

        paths = npu_build.clean(project, dry_run=dry_run, yes=yes)
        lines = [*map(str, paths)] if dry_run else [f"removed {len(paths)} files"]
        output.result({"files": paths, "dry_run": dry_run}, "\n".join(lines) or "nothing would go")
