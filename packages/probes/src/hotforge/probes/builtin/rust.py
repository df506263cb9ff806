"""rustc and cargo."""

import os

from hotforge.probes.builtin import compilers
from hotforge.probes.host import Host
from hotforge.probes.record import Record
from hotforge.probes.result import Result, degraded, missing, ok
from hotforge.probes.text import first, numbers

_FIX = "install Rust, such as with `rustup default stable`"


class Rust(Record):
    version: str | None
    path: str
    cargo: str | None
    llvm: str | None
    target: str | None
    profdata: str | None
    """The llvm-profdata of rustc's own LLVM version."""


def rust(host: Host) -> Result[Rust]:
    if not (path := host.which("rustc")):
        return missing("rustc is not on PATH", _FIX)
    rustup_files = _rustup_files(host)

    def ask(*args: str) -> tuple[bool, str]:
        env = {"RUSTUP_AUTO_INSTALL": "0"}
        output = host.run(
            [path, *args], env=env, variables=("RUSTUP_*", "HOME"), depends=rustup_files
        )
        return output.ok, output.text if output.ok else output.complaint

    works, text = ask("-vV")
    if not works:
        return missing(f"rustc does not run: {text}", _FIX)
    llvm, target = first(r"^LLVM version: (\S+)", text), first(r"^host: (\S+)", text)
    tools = f"{ask('--print', 'sysroot')[1].strip()}/lib/rustlib/{target}/bin"
    profdata = compilers.find_profdata(host, numbers(llvm)[0], tools)[0] if numbers(llvm) else None
    value = Rust(first(r"^rustc (\S+)", text), path, host.which("cargo"), llvm, target, profdata)
    if not value.cargo:
        return degraded(value, f"rustc {value.version}, but cargo is not on PATH", _FIX)
    reason = f"rustc {value.version}, LLVM {llvm}"
    if not profdata:
        fix = "for profile-guided builds: rustup component add llvm-tools"
        return ok(value, f"{reason}, without its llvm-profdata")._replace(fixes=(fix,))
    return ok(value, reason)


def _rustup_files(host: Host) -> list[str]:
    """List the files from which rustup chooses a toolchain."""
    home = host.env("RUSTUP_HOME") or f"{host.env('HOME')}/.rustup"
    paths = [f"{home}/settings.toml"]
    paths += [f"{home}/toolchains/{n}/bin/rustc" for n in host.names(f"{home}/toolchains", ".*")]
    has_overrides = host.read(paths[0], r'^"/')
    folder = str(host._fact("cwd"))
    while True:
        files = [os.path.join(folder, f"rust-toolchain{suffix}") for suffix in ("", ".toml")]
        paths += files if has_overrides else filter(host.exists, files)
        if folder == "/":
            return paths
        folder = os.path.dirname(folder)
