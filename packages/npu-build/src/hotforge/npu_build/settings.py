"""The keys of the `[npu]` section in a project's settings."""

from hotforge.core.settings import Schema, text

SCHEMA: Schema = {"npu": {"package": text}}
