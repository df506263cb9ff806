"""Writes a wheel's zip file, with its RECORD."""

import base64
import csv
import hashlib
import io
import zipfile
from collections.abc import Mapping
from pathlib import Path


def write(path: Path, members: Mapping[str, bytes], dist_info: str) -> None:
    """Equal members give equal bytes. A RECORD among them is replaced."""
    record, listing = f"{dist_info}/RECORD", io.StringIO()
    content = {name: data for name, data in members.items() if name != record}
    rows = csv.writer(listing, lineterminator="\n")
    for name, data in content.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        rows.writerow([name, f"sha256={digest}", len(data)])
    rows.writerow([record, "", ""])
    content[record] = listing.getvalue().encode()
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in content.items():
            member = zipfile.ZipInfo(name)
            runs = data.startswith((b"\x7fELF", b"#!"))
            member.external_attr = (0o100755 if runs else 0o100644) << 16
            archive.writestr(member, data, zipfile.ZIP_DEFLATED)
