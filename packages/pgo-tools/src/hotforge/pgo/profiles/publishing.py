"""Publishes a profile with its manifest, and fetches one back."""

import hashlib
import importlib
import json
import lzma
import os
import posixpath
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hotforge.core import HotforgeError, MissingError, UsageError, files
from hotforge.pgo.profiles import bundle, profdata

FORMAT = "hotforge-profile-manifest"
VERSION = 1

# These have no folders, and show an object only when it is whole.
_OBJECT_STORES = {"gs", "gcs", "s3", "s3a", "abfs", "abfss", "az"}


@dataclass(frozen=True, kw_only=True)
class Publication:
    url: str
    manifest_url: str
    manifest: dict[str, Any]
    state: str
    """planned, published, or present if the same bytes were there already."""


def compress(path: Path) -> Path:
    """As `xz -9 -k` does, but replacing the result of an earlier run."""
    target = path.with_name(f"{path.name}.xz")
    with (
        files.replacing(target) as partial,
        path.open("rb") as source,
        lzma.open(partial, "wb", preset=9) as packed,
    ):
        shutil.copyfileobj(source, packed)
    return target


def manifest_of(path: Path, revision: str | None, compiler: str | None) -> dict[str, Any]:
    """A bundle knows its compiler, and `pgo.llvm` leaves a manifest beside its profile."""
    digest, known = files.file_digest(path), {}
    if path.suffix == bundle.SUFFIX:
        found = bundle.read(path)
        known = {"revision": found.package, "compiler": str(found.compiler)}
    elif (beside := Path(f"{path}.json")).exists():
        known = _parse_manifest(beside.read_bytes(), str(beside))
        known = known if known["sha256"] == digest else {}
    named = re.search(r"(?<![A-Za-z0-9])r\d+\b", path.name)
    return {
        "format": FORMAT,
        "version": VERSION,
        "name": path.name,
        "revision": revision or known.get("revision") or (named and named[0]),
        "compiler": compiler or known.get("compiler"),
        "sha256": digest,
        "size": path.stat().st_size,
    }


def encoded(manifest: dict[str, Any]) -> bytes:
    return json.dumps(manifest, indent=2).encode() + b"\n"


def publish(
    profile: str | os.PathLike[str],
    to: str | os.PathLike[str],
    *,
    revision: str | None = None,
    compiler: str | None = None,
    upload: bool = False,
) -> Publication:
    """Put NAME.xz and NAME.xz.json in a folder or under an fsspec URL. Nothing is overwritten."""
    path, to = Path(profile).expanduser(), os.fspath(to)
    if not to or not path.is_file() or not path.stat().st_size:
        problem = f"{path} is missing or empty" if to else "there is no destination"
        raise UsageError(problem, "give --profile FILE and --to FOLDER or URL")
    if path.suffix in (".prof", ".profdata"):
        profdata.require_usable(path)
    manifest, state = manifest_of(path, revision, compiler), "planned"
    url = f"{to.rstrip('/') if '://' in to else Path(to).expanduser().resolve()}/{path.name}.xz"
    if upload:
        packed_file, manifest_file = _Location(url), _Location(f"{url}.json")

        def check() -> list[bool]:
            packed, text = packed_file.read(), manifest_file.read()
            # Versions of xz differ in their output, so it is the content that must be equal.
            if packed is not None and _digest(_unpacked(packed, url)) != manifest["sha256"]:
                raise _taken(url)
            if text is not None and _parse_manifest(text, url)["sha256"] != manifest["sha256"]:
                raise _taken(manifest_file.url)
            return [packed is not None, text is not None]

        present = check()
        if not present[0]:
            packed_file.create(compress(path).read_bytes())
        if not check()[1]:
            manifest_file.create(encoded(manifest))
        if not all(check()):
            raise HotforgeError(f"{url} is not there after the upload", "try again")
        state = "present" if all(present) else "published"
    return Publication(url=url, manifest_url=f"{url}.json", manifest=manifest, state=state)


def is_published(name: str) -> bool:
    return "://" in name or name.endswith(".xz")


def fetch(url: str, folder: Path, *, needs_manifest: bool = True) -> Path:
    """The published profile, unpacked in `folder` and checked against its manifest."""
    fix = "give the URL that pgo.publish printed"
    packed, text = _Location(url).read(), _Location(f"{url}.json").read()
    if packed is None or (text is None and needs_manifest):
        lacking = url if packed is None else f"manifest {url}.json to check it with"
        raise UsageError(f"there is no {lacking}", fix)
    data = _unpacked(packed, url)
    if text is not None and _digest(data) != _parse_manifest(text, url)["sha256"]:
        raise HotforgeError(f"{url} does not match the checksum in its manifest", "do not use it")
    path = folder / Path(url).name.removesuffix(".xz")
    path.write_bytes(data)
    return path


def _taken(url: str) -> HotforgeError:
    return HotforgeError(f"{url} exists with other content", "publish this one under another name")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _unpacked(packed: bytes, url: str) -> bytes:
    unpacker = lzma.LZMADecompressor(memlimit=bundle.MAX_BYTES)
    try:
        data = unpacker.decompress(packed, bundle.MAX_BYTES)
    except lzma.LZMAError:
        data = b""
    if not unpacker.eof:
        problem = f"{url} exists, but is no whole xz file of at most {bundle.MAX_BYTES >> 30} GiB"
        raise HotforgeError(f"{problem}, so its checksum cannot match", "use another name")
    return data


def _parse_manifest(text: bytes, where: str) -> dict[str, Any]:
    try:
        manifest = dict(json.loads(text))
        if manifest["format"] == FORMAT and manifest["version"] <= VERSION and manifest["sha256"]:
            return manifest
    except (ValueError, LookupError, TypeError):
        pass
    fix = "upgrade hotforge, or publish the profile again under another name"
    raise HotforgeError(f"the manifest of {where} is not one of version {VERSION}", fix)


class _Location:
    """One file, on this machine or wherever fsspec reaches."""

    def __init__(self, url: str) -> None:
        self.url, self.system = url, None
        self.path = os.path.expanduser(url.removeprefix("file://"))
        if "://" in self.path:
            with self._explained():
                self.system, self.path = _file_system(url)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ImportError as error:
            is_google = self.url.startswith(("gs://", "gcs://"))
            fix = "install hotforge's extra `gcs`" if is_google else "install what it names"
            raise MissingError(f"cannot reach {self.url}: {error}", fix) from None
        except Exception as error:  # Each file system has errors of its own.
            fix = "check the address, and your credentials"
            raise HotforgeError(f"cannot use {self.url}: {error or type(error)}", fix) from error

    def read(self) -> bytes | None:
        with self._explained():
            try:
                return (
                    self.system.cat_file(self.path) if self.system else Path(self.path).read_bytes()
                )
            except FileNotFoundError:
                return None

    def create(self, data: bytes) -> None:
        """Whole or not at all. If another publisher was first, the caller's next check tells."""
        with self._explained():
            try:
                if self.system:
                    _upload(self.system, self.path, data)
                    return
                (path := Path(self.path)).parent.mkdir(parents=True, exist_ok=True)
                partial = path.with_name(f".{os.urandom(6).hex()}.partial")
                try:
                    partial.write_bytes(data)
                    os.link(partial, path)
                finally:
                    partial.unlink(missing_ok=True)
            except FileExistsError:
                return


def _upload(system: Any, path: str, data: bytes) -> None:
    protocols = {system.protocol} if isinstance(system.protocol, str) else set(system.protocol)
    if protocols & _OBJECT_STORES:
        system.pipe_file(path, data, mode="create")
        return
    folder = posixpath.dirname(path)
    if folder:
        system.makedirs(folder, exist_ok=True)
    partial = posixpath.join(folder, f".{os.urandom(6).hex()}.partial")
    try:
        system.pipe_file(partial, data)
        system.invalidate_cache(folder)
        if not system.exists(path):
            system.mv(partial, path)
    finally:
        with suppress(Exception):  # It must not hide why the upload failed.
            system.rm_file(partial)


def _file_system(url: str) -> tuple[Any, str]:
    if url.startswith(("gs://", "gcs://")) and os.environ.get("STORAGE_EMULATOR_HOST"):
        # gcsfs would look for credentials, and its default class would ask Google about the bucket.
        plain = importlib.import_module("gcsfs.core").GCSFileSystem
        return plain(token="anon", skip_instance_cache=True), url.partition("://")[2]
    found: tuple[Any, str] = importlib.import_module("fsspec.core").url_to_fs(url)
    return found
