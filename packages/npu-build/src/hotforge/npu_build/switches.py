"""The environment variables that turn parts of a build on and off."""

import os


def switch(name: str, default: bool = False) -> bool:
    value = os.environ.get(name, "").strip().upper()
    return value in ("ON", "1", "YES", "TRUE", "Y") if value else default
