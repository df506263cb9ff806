"""Profiles as products: those of compilers, and publishing and inspecting any."""

import shlex
from typing import Any

from invoke import Context

from hotforge.cli import contract
from hotforge.cli.pgo_tasks import MEASURING
from hotforge.core.errors import HotforgeError, UsageError


@contract.task(
    {
        "source": "An llvm-project tree. Default: this folder.",
        "tool": "The program to optimise. Default: clang.",
        "projects": "LLVM_ENABLE_PROJECTS. Default: the tool's own.",
        "targets": "LLVM_TARGETS_TO_BUILD. Default: Native.",
        "define": "NAME=VALUE for CMake, in every stage. Repeatable.",
        "compiler": "The host compiler. Default: clang if it can profile, else gcc.",
        "thinlto": "Add ThinLTO.",
        "bolt": "Then lay the program out with BOLT.",
        "train": "A shell command that runs the tool. Repeatable. Default for clang: C and C++.",
        "eval": "The shell command to compare on. Both builds must print the same.",
        "check": "A shell command that must pass on the optimised build.",
        "revision": "What to name the profile by. Default: the tree's revision, or its version.",
        "out": "The folder for the program and the profile. Default: dist.",
        "work": "The folder for the builds and the job store. Default: llvm-work in --out.",
        "configure_only": "Only have CMake accept each stage's settings.",
        "dry_run": "Print the commands and build nothing.",
        **MEASURING,
    },
    ("define", "train"),
)
def llvm(
    _: Context,
    source: str = ".",
    tool: str = "clang",
    projects: str | None = None,
    targets: str = "Native",
    define: list[str] | None = None,
    compiler: str | None = None,
    thinlto: bool = False,
    bolt: bool = False,
    train: list[str] | None = None,
    eval: str | None = None,
    check: str | None = None,
    revision: str | None = None,
    out: str = "dist",
    work: str | None = None,
    metric: str = "wall",
    higher_is_better: bool = False,
    budget: str | None = None,
    timeout: str = "3600",
    configure_only: bool = False,
    dry_run: bool = False,
    json: bool = False,
) -> None:
    """Build a faster clang, or another of LLVM's tools, and keep its profile."""
    flags: dict[str, Any] = locals() | {"define": define or [], "train": train or []}
    with contract.running(json) as output:
        from dataclasses import asdict, fields

        from hotforge.core.settings import convert, number
        from hotforge.pgo.comparison import Method
        from hotforge.pgo.llvm import pipeline, plan

        method = Method(
            metric=metric,
            higher_is_better=higher_is_better,
            budget=None if budget is None else convert(number, budget, "--budget"),
            timeout=convert(number, timeout, "--timeout"),
        )
        request = plan.Request(**{field.name: flags[field.name] for field in fields(plan.Request)})
        planned = plan.make(request, method)
        if dry_run or configure_only:
            if not dry_run:
                pipeline.configure_only(planned)
            stages = {s: [planned.configure(s), planned.build(s)] for s in pipeline.STAGES}
            lines = [shlex.join(command) for each in stages.values() for command in each]
            text = "\n".join(lines) if dry_run else "CMake accepts every stage"
            output.result({"revision": planned.revision, "stages": stages}, text)
            return
        result = pipeline.execute(planned)
        found = result.comparison
        document = {"verdict": found.verdict, "speedup": found.speedup, "interval": found.interval}
        paths = (
            f"\nprogram: {result.artifact}\nprofile: {result.profile}" if result.artifact else ""
        )
        output.result(document | asdict(result), f"{found}{paths}")
        if not result.artifact:
            fix = "train on work that is more like --eval, or try another --compiler"
            raise HotforgeError("the optimised build is slower, so nothing was delivered", fix)


@contract.task(
    {
        "branch": "An LLVM branch with its patches applied, such as chromeos/llvm-r547379-1.",
        "chromiumos_tree": "A path in the ChromiumOS tree. Default: this folder.",
        "chroot": "The chroot, which is made anew. Default: llvm-next-pgo-chroot.",
        "out_dir": "Its out dir, which is made anew. Default: llvm-next-pgo-chroot_out.",
        "clean_llvm": "Discard local changes to LLVM.",
        "output": "Also copy the uncompressed profile here.",
        "profile_suffix": "Added to the uploaded name.",
        "upload": "Upload the profile. Otherwise the command for that is printed.",
        "dry_run": "Print every command and run none.",
        "json": contract.JSON_HELP,
    }
)
def chromeos(
    _: Context,
    branch: str = "",
    chromiumos_tree: str | None = None,
    chroot: str = "llvm-next-pgo-chroot",
    out_dir: str = "llvm-next-pgo-chroot_out",
    clean_llvm: bool = False,
    output: str | None = None,
    profile_suffix: str = "",
    upload: bool = False,
    dry_run: bool = False,
    json: bool = False,
) -> None:
    """Make ChromiumOS's profile of llvm-next, in a chroot of its own."""
    with contract.running(json) as printed:
        from hotforge.pgo.llvm import chromeos as flow

        plan = flow.make_plan(
            branch=branch,
            tree=chromiumos_tree,
            chroot=chroot,
            out_dir=out_dir,
            clean_llvm=clean_llvm,
            output=output,
            suffix=profile_suffix,
            upload=upload,
        )
        commands = plan.commands()
        if dry_run:
            lines = [f"cd {shlex.quote(str(plan.root))}", *map(shlex.join, commands.values())]
        else:
            flow.execute(plan)
            command = commands["upload"]
            lines = [f"uploaded {command[-1]}" if upload else shlex.join(command)]
        facts = {"revision": plan.revision, "commit": plan.commit, "profile": plan.profile}
        document = facts | {"commands": commands, "uploaded": upload and not dry_run}
        printed.result(document, "\n".join(lines))


@contract.task(
    {
        "profile": "A profile bundle, or a profile of LLVM.",
        "to": "A folder, or an fsspec URL such as gs://bucket/profiles.",
        "revision": "For the manifest. Default: what the profile or its name says.",
        "compiler": "For the manifest. Default: what the profile says.",
        "upload": "Do it. Otherwise it prints what it would do.",
        "json": contract.JSON_HELP,
    }
)
def publish(
    _: Context,
    profile: str = "",
    to: str = "",
    revision: str | None = None,
    compiler: str | None = None,
    upload: bool = False,
    json: bool = False,
) -> None:
    """Compress a profile and publish it with its manifest. Nothing is ever overwritten."""
    with contract.running(json) as output:
        from hotforge import pgo

        result = pgo.publish(profile, to, revision=revision, compiler=compiler, upload=upload)
        planned = f"would compress {profile}, and write {result.url} and {result.manifest_url}"
        output.result(vars(result), result.url if upload else f"{planned}: give --upload")


@contract.task(
    {
        "profile": "A profile bundle or a profile of LLVM: a file or a URL.",
        "against": "Another one, to give the overlap with.",
        "top": "How many functions to show. Default: 20.",
        "json": contract.JSON_HELP,
    }
)
def inspect(
    _: Context, profile: str = "", against: str | None = None, top: str = "20", json: bool = False
) -> None:
    """Show a profile's hottest functions, and its overlap with another."""
    with contract.running(json) as output:
        from dataclasses import asdict

        from hotforge import pgo
        from hotforge.core.settings import convert, count

        if not profile:
            raise UsageError("no profile is named", "give --profile FILE")
        found = pgo.inspect(profile, against, top=convert(count, top, "--top"))
        lines = [f"{found.executed} of {found.functions} functions ran"]
        lines.append(f"{'count':>16}{'share':>8}{'other' * bool(against):>8}  function")
        for each in found.hottest:
            other = "" if each.other_share is None else f"{each.other_share:.1%}"
            lines.append(f"{each.count:16}{each.share:8.1%}{other:>8}  {each.name}")
        lines += [] if found.overlap is None else [f"overlap: {found.overlap:.1%}"]
        output.result(asdict(found), "\n".join(lines))
