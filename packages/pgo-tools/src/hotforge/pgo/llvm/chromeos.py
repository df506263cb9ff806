"""ChromiumOS's flow for a profile of llvm-next."""

import logging
import re
import shutil
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from hotforge.core import CommandError, MissingError, UsageError, cache, files, process, progress
from hotforge.core.errors import raise_missing
from hotforge.pgo.llvm import checkouts, repository, revisions
from hotforge.pgo.llvm.repository import Repository
from hotforge.pgo.profiles import profdata, publishing

CHROOT_MARKER = Path("/etc/cros_chroot_version")
_LLVM = "src/third_party/llvm-project"
_VERSIONS = "src/third_party/chromiumos-overlay/chromeos/binhost/host/sdk_version.conf"
_UTILS = "/mnt/host/source/src/third_party/toolchain-utils"
_PROFILE = "/tmp/llvm-next-pgo-profile.prof"
_BUCKET = "gs://chromeos-localmirror/distfiles"

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Plan:
    root: Path
    branch: str
    commit: str
    revision: int
    sdk_version: str
    chroot: str
    out_dir: str
    clean_llvm: bool
    output: Path | None
    suffix: str
    upload: bool

    @property
    def profile(self) -> Path:
        return path_outside_chroot(self.root, self.out_dir, _PROFILE)

    def commands(self) -> dict[str, list[str]]:
        names = [f"--chroot={self.chroot}", f"--out-dir={self.out_dir}"]
        sdk = [*names, f"--sdk-version={self.sdk_version}", "--"]
        generate = f"{_UTILS}/py/bin/pgo_tools/generate_pgo_profile.py"
        target = f"{_BUCKET}/llvm-profdata-r{self.revision}{self.suffix and '-'}{self.suffix}.xz"
        force = ["--force"] if self.clean_llvm else []
        return {
            "chroot": ["cros_sdk", "--replace", *sdk, "true"],
            "checkout": ["git", "-C", str(self.root / _LLVM), "checkout", *force, self.commit],
            "workon": ["cros_sdk", *sdk, f"{_UTILS}/llvm_tools/workon_llvm.sh", "-"],
            "profile": ["cros_sdk", *sdk, generate, f"--output={_PROFILE}"],
            "compress": ["xz", "-9", "-k", str(self.profile)],
            "upload": ["gsutil.py", "cp", "-n", "-a", "public-read", f"{self.profile}.xz", target],
        }


def path_outside_chroot(root: Path, out_dir: str, inside: str) -> Path:
    parts = PurePosixPath(inside).parts
    if parts[:2] != ("/", "tmp") or ".." in parts:
        raise UsageError(f"{inside} cannot be seen from outside the chroot", "use a path in /tmp")
    return root.joinpath(out_dir, *parts[1:])


def sdk_version(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}", "run `repo sync`") from None
    found = re.findall(r'^BOOTSTRAP_FROZEN_VERSION="([^"\n]+)"[ \t]*$', text, re.MULTILINE)
    if len(found) != 1:
        raise UsageError(
            f"{path} must have exactly one BOOTSTRAP_FROZEN_VERSION line, and has {len(found)}",
            "run `repo sync`, or correct the file",
        )
    return str(found[0])


def make_plan(
    *,
    branch: str,
    tree: str | None,
    chroot: str,
    out_dir: str,
    clean_llvm: bool,
    output: str | None,
    suffix: str,
    upload: bool,
) -> Plan:
    """Checks all that can be checked, and changes nothing in the tree."""
    if CHROOT_MARKER.exists():
        raise UsageError("this is inside a ChromiumOS chroot", "run it outside: it makes its own")
    if not branch:
        raise UsageError("no branch is named", "give --branch, such as chromeos/llvm-r547379-1")
    repository.require_ref(branch)
    start = Path(tree or ".").expanduser().resolve()
    root = next((each for each in (start, *start.parents) if (each / ".repo").exists()), None)
    if not root or not start.exists():
        raise UsageError(f"{start} is in no tree with a .repo folder", "give --chromiumos-tree")
    for flag, name in (("--chroot", chroot), ("--out-dir", out_dir)):
        # cros_sdk --replace deletes these.
        replaced = (root / name).resolve()
        if root.is_relative_to(replaced) or any(
            replaced.is_relative_to(root / n) for n in ("src", ".repo", "chromite")
        ):
            raise UsageError(f"{flag} {name!r} would replace a part of the tree", "give a new name")
    if (root / chroot).resolve() == (root / out_dir).resolve():
        raise UsageError("--chroot and --out-dir are one folder", "give them different names")
    if not re.fullmatch(r"[\w.+-]*", suffix, re.ASCII):
        raise UsageError(
            f"--profile-suffix cannot be {suffix!r}", "use letters, digits and . _ + -"
        )
    copy = Path(output).expanduser().resolve() if output else None
    if copy and (copy.is_dir() or not copy.parent.is_dir()):
        raise UsageError(
            f"--output cannot be {copy}", "give a file's name, in a folder that exists"
        )
    version = sdk_version(root / _VERSIONS)
    with repository.opened(root / _LLVM) as llvm:
        if not clean_llvm:
            checkouts.require_unchanged(llvm, "--clean-llvm")
        commit, revision = _identify(llvm, branch.removeprefix("cros/"))
    return Plan(
        root=root,
        branch=branch.removeprefix("cros/"),
        commit=commit,
        revision=revision,
        sdk_version=version,
        chroot=chroot,
        out_dir=out_dir,
        clean_llvm=clean_llvm,
        output=copy,
        suffix=suffix,
        upload=upload,
    )


def _identify(llvm: Repository, branch: str) -> tuple[str, int]:
    def look_up(found: Repository, remote: str) -> tuple[str, int]:
        commit = checkouts.resolve(found, branch, remote)
        return commit, revisions.History(found, f"refs/remotes/{remote}/main", None).revision(
            commit
        )

    url = llvm.try_query("remote", "get-url", "cros")
    try:
        if url:
            local = llvm.path / url
            with checkouts.mirror(str(local) if local.exists() else url, partial=True) as found:
                if found.commit(f"refs/remotes/origin/{branch}") or not llvm.commit(branch):
                    return look_up(found, "origin")
    except CommandError:
        if not llvm.commit("refs/remotes/cros/main"):
            raise
        _log.warning("the remote cros does not answer: going by what %s has fetched", llvm.path)
    return look_up(llvm, "cros")


def execute(plan: Plan) -> None:
    tools = {"cros_sdk": True, "gsutil.py": plan.upload}
    raise_missing(
        MissingError(f"{name} is not on PATH", "put depot_tools on PATH")
        for name, is_needed in tools.items()
        if is_needed and not shutil.which(name)
    )
    commands = plan.commands()
    with cache.opened() as store, repository.opened(plan.root / _LLVM) as llvm:
        log = store.new_log("chromeos")

        def run(name: str) -> None:
            with progress.stage(name):
                # cros_sdk asks sudo for the user's password, which takes the terminal.
                finished = process.run(commands[name], cwd=plan.root, log=log, terminal=True)
                finished.check(f"the step `{name}`", "read the log, and run this again")

        if not llvm.commit(plan.commit):
            llvm.run("fetch", "cros", plan.branch).check("fetching the branch", "run `repo sync`")
        if not llvm.commit(plan.commit):
            raise CommandError(f"{llvm.path} cannot get {plan.commit}", "run this again")
        _log.info("profiling %s, which left main at r%d. Log: %s", plan.commit, plan.revision, log)
        try:
            run("chroot")
            checkouts.switch(llvm, plan.commit, discard=plan.clean_llvm)
            run("workon")
            plan.profile.unlink(missing_ok=True)
            run("profile")
            profdata.require_usable(plan.profile)
            if plan.output:
                with files.replacing(plan.output) as partial:
                    shutil.copyfile(plan.profile, partial)
            publishing.compress(plan.profile)
            if plan.upload:
                run("upload")
        finally:
            left = plan.root / plan.chroot, plan.root / plan.out_dir
            _log.info("the chroot is left at %s, and the out dir at %s", *left)
