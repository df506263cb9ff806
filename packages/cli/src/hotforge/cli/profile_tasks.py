"""Profiles as products: ChromiumOS's, and publishing and inspecting any."""

import shlex

from invoke import Context

from hotforge.cli import contract
from hotforge.core.errors import UsageError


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
        from hotforge.pgo.internal_api import chromeos as flow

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
        lines.append(f"{'count':>16}{'share':>8}{'other' if against else '':>8}  function")
        for each in found.hottest:
            other = "" if each.other_share is None else f"{each.other_share:.1%}"
            where = f"  ({each.file})" if each.file else ""
            lines.append(f"{each.count:16}{each.share:8.1%}{other:>8}  {each.name}{where}")
        lines += [] if found.overlap is None else [f"overlap: {found.overlap:.1%}"]
        output.result(asdict(found), "\n".join(lines))
