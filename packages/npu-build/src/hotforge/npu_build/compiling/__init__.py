"""Runs a build's compile and link commands with precompiled headers and groups of files.

`commands` describes the work and `runner.run` does it. Back ends and extensions both use this.
"""
