"""Gives precompiled headers to a project's own CMake build.

CMake still decides every flag, and what is out of date. `wrapper` stands in front of `cmake`,
`planning` reads the compilation database, and `launcher` stands in front of the compiler.
"""
