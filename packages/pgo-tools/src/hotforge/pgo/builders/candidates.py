"""A project as a target. A candidate is its plain build with the hot objects replaced.

rustc compiles a crate as a whole, so a candidate in Rust is a new build. The C in that is replaced.
"""

import json
import shlex
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hotforge.core import cache, progress
from hotforge.pgo import assets
from hotforge.pgo.builders.project import Project
from hotforge.pgo.builders.target import Baseline, Built
from hotforge.pgo.profiles import bundle, fitting, gcno
from hotforge.pgo.recording.linking import Change
from hotforge.pgo.recording.wrapping import write_script
from hotforge.pgo.replacing.assembly import Assembly, Recorded
from hotforge.pgo.replacing.hot import Candidates, Hot
from hotforge.pgo.replacing.new_objects import NewObjects
from hotforge.pgo.steps import Steps
from hotforge.pgo.toolchains import processor, runtime
from hotforge.pgo.toolchains.base import Listing, Profiling
from hotforge.pgo.toolchains.c_family import CToolchain
from hotforge.pgo.toolchains.clang import Clang
from hotforge.pgo.toolchains.recipe import Recipe
from hotforge.pgo.toolchains.rust import Rust
from hotforge.pgo.toolchains.rust_profiles import SURVEYED

_IN_RUST = ("--param=profile-func-internal-id=1",)
"""Each cargo build has a folder of its own, so gcc must not know a static function by its path."""


@dataclass(frozen=True)
class ProjectTarget:
    project: Project

    replaces_objects = True

    @property
    def source_folders(self) -> list[Path]:
        return [self.project.source.tree, *(each.source.tree for each in self.project.dependencies)]

    @property
    def digest(self) -> str:
        return self.project.digest

    def build_plain(self) -> Built:
        project = self.project
        with (
            project.store.heavy_work(),
            progress.stage(f"plain build ({project.toolchain.compiler})"),
        ):
            workspace, started = project.prepared(project.workspace / "plain"), time.monotonic()
            recorded = project.build(workspace)
            seconds = time.monotonic() - started
            artifact = Assembly(recorded=recorded, base=recorded.installed).made_movable()
        return Built(
            artifact=artifact, assembly=Assembly(recorded=recorded, base=artifact), seconds=seconds
        )

    def build(self, plain: Baseline, recipe: Recipe, profiling: Profiling, steps: Steps) -> Built:
        stage, started = f"{profiling.stage} build ({recipe.toolchain.compiler})", time.monotonic()
        with self.project.store.heavy_work(), progress.stage(stage):
            if isinstance(recipe.toolchain, Rust):
                built = self._with_rustc(plain, recipe, recipe.toolchain, profiling, steps)
            else:
                counting = runtime_of(self.project.store, recipe, profiling)
                built = self._replaced(
                    plain.built.assembly, plain.hot, recipe, profiling, steps, counting
                )
        return replace(built, seconds=time.monotonic() - started)

    def _replaced(
        self,
        plain: Assembly,
        hot: Hot,
        recipe: Recipe,
        profiling: Profiling,
        steps: Steps,
        added: Sequence[str],
    ) -> Built:
        objects = NewObjects(plain.record, hot, recipe, profiling, steps)
        listing, cross = objects.compile_all(), recipe.toolchain.cross
        if recipe.hot:  # A source that has stepped down must not make the profile look stale.
            every = NewObjects(plain.record, hot, replace(recipe, hot={}), profiling, steps)
            listing = every.compile_all()
        added = [*added, *self._for_all_links(recipe, profiling)]
        assembly = replace(
            plain,
            binaries=hot.binaries,
            objects=objects,
            change=Change(added=tuple(added)),
            keeps_symbols=recipe.needs_relocations and bool(profiling.profile),
            ranlib=cross.tool("ranlib") if cross else "ranlib",
        )
        objects.merge_for(assembly.delivering_links())
        return Built(
            artifact=assembly.artifact(),
            assembly=assembly,
            seconds=0,
            listing=listing,
            placements=dict(objects.placements),
            further_flags=objects.further_flags(),
        )

    def _for_all_links(self, recipe: Recipe, profiling: Profiling) -> list[str]:
        if not profiling.profile:
            return []
        check = (
            [str(processor.compiled_check(self.project.store, recipe.cpu))] if recipe.cpu else []
        )
        return [*check, *["-Wl,--emit-relocs"] * recipe.needs_relocations]

    def _with_rustc(
        self, plain: Baseline, recipe: Recipe, rust: Rust, profiling: Profiling, steps: Steps
    ) -> Built:
        recorded, said = self._cargo_build(plain, recipe, profiling)
        if profiling.profile and profiling.lists_functions:
            # rustc's threads would mix the lines of LLVM's own list. Its warnings stay whole.
            empty = steps.folder("empty", rust.identity(), rust.profiles.write_empty)
            said = [
                SURVEYED + each
                for each in self._cargo_build(plain, recipe, Profiling(profile=empty))[1]
            ]
        if plain.built.artifact.uses_build_folder:
            recorded = recorded.with_build_folder()
        installed = recorded.installed
        trained = [name for name in plain.trained if name in installed.runnable]
        assembly = Assembly(recorded=recorded, base=installed)
        if rust.gcc and plain.hot.sources:
            units = recorded.record.by_name
            for_c = replace(
                recipe, toolchain=rust.gcc, flags=_IN_RUST, codegen_flags=rust.gcc.untrained_flags
            )
            shares = {
                units[name]: each.share for name, each in plain.hot.sources.items() if name in units
            }
            hot = Candidates(recorded.record, installed, trained).examined(shares)
            counting = () if profiling.profile else (rust.gcc.runtime_library(), "-lc")
            built = self._replaced(assembly, hot, for_c, profiling, steps, counting)
        else:
            change = Change(added=tuple(self._for_all_links(recipe, profiling)))
            keeps_symbols = recipe.needs_relocations and bool(profiling.profile)
            assembly = replace(assembly, change=change, keeps_symbols=keeps_symbols)
            assembly = replace(assembly, binaries=trained if change != Change() else ())
            built = Built(artifact=assembly.artifact(), assembly=assembly, seconds=0)
        return replace(built, listing=built.listing + Listing(messages=said))

    def _cargo_build(
        self, plain: Baseline, recipe: Recipe, profiling: Profiling
    ) -> tuple[Recorded, list[str]]:
        """A whole build through `assets/rustc_wrapper.py`, and rustc's warnings."""
        project, toolchain = self.project, recipe.toolchain
        lto = [flag for flag in recipe.flags if flag.startswith("-Clto")]
        flags = [
            flag
            for flag in (recipe.all_flags if profiling.profile else recipe.flags)
            if flag not in lto
        ]
        profile = profiling.profile and bundle.folder_key(profiling.profile)
        key = cache.key(flags, lto, profile, profiling.has_threads, profiling.collects_for)
        flags += toolchain.profile_flags(profiling)
        if not profiling.profile:
            linked = runtime.link_flags(project.store, toolchain, profiling)
            flags += [f"-Clink-arg={flag}" for flag in linked]

        def build() -> tuple[Recorded, list[str]]:
            workspace = project.prepared(root := project.workspace / key[:12])
            (warnings := root / "warnings").touch()
            call = [sys.executable, "-IS", str(assets.FOLDER / "rustc_wrapper.py")]
            write_script(
                root / "rustc", f'exec {shlex.join([*call, json.dumps(flags), str(warnings)])} "$@"'
            )
            env = {**workspace.env, "RUSTC_WRAPPER": str(root / "rustc"), "CARGO_INCREMENTAL": "0"}
            # The wrapper knows what runs at build time by its lack of optimisation.
            env |= {
                "CARGO_PROFILE_RELEASE_BUILD_OVERRIDE_OPT_LEVEL": "0",
                "HOTFORGE_COUNTS": str(root / "tmp"),
            }
            env |= toolchain.profiles.counting_into(root / "tmp")
            if lto:  # cargo must know of it, since the libraries are then compiled differently.
                env["CARGO_PROFILE_RELEASE_LTO"] = lto[-1].partition("=")[2] or "fat"
            name, fix = f"the {profiling.stage} build", "leave out --lto and --cflags"
            recorded = project.build(replace(workspace, env=env, name=name, fix=fix))
            return recorded, warnings.read_text(errors="replace").splitlines()

        return plain.built.assembly.record.steps.value("cargo", key, build)

    def fit(self, plain: Baseline, recipe: Recipe, profile: Path, steps: Steps) -> None:
        toolchain = recipe.toolchain
        if isinstance(toolchain, Clang):
            return toolchain.profiles.without_folders(profile)
        if isinstance(toolchain, Rust):
            if not toolchain.gcc:
                return None
            recipe = Recipe(toolchain.gcc, _IN_RUST)
        record = plain.built.assembly.record
        with self.project.store.heavy_work(), progress.stage("fitting the profile"):
            objects = NewObjects(record, plain.hot, replace(recipe, hot={}), Profiling(), steps)
            notes = objects.compile_all(only_to_list=True).notes
        fitting.fit(profile, notes)
        return gcno.complete(profile, notes)


def runtime_of(store: cache.Cache, recipe: Recipe, profiling: Profiling) -> list[str]:
    """What the project's own linker needs for this compiler's instrumented code."""
    toolchain = recipe.toolchain
    assert isinstance(toolchain, CToolchain)
    if profiling.profile:
        return []
    return [*runtime.link_flags(store, toolchain, profiling), toolchain.runtime_library(), "-lc"]
