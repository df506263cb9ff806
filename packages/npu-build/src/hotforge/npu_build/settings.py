"""The keys of the `[npu]` section in a project's settings."""

from hotforge.core.settings import Schema, text, texts


def _table(value: object) -> dict[str, str]:
    if not isinstance(value, dict) or not all(isinstance(each, str) for each in value.values()):
        raise ValueError('a table of text, such as { "name" = "value" }')
    return value


_KEYS = {
    "package": (text, "The package to build, where several have a `csrc` folder."),
    "sources": (texts, "Patterns for the module's sources."),
    "include-dirs": (texts, "More folders for the include path."),
    "compile-flags": (texts, "More flags for the compiler."),
    "link-flags": (texts, "More flags for the linker."),
    "libraries": (texts, "More libraries to link, such as those of the CMake build."),
    "library": (text, "The name of a library to build beneath the module, in `<package>/lib`."),
    "library-sources": (texts, "Patterns for that library's sources."),
    "cmake": (text, "The folder of a CMake project to build first, into `<package>/lib`."),
    "cmake-options": (texts, "The arguments with which to configure it."),
    "cann-libraries": (texts, "Exactly these of CANN's libraries are linked."),
    "generated": (_table, "Files to write before a build, each with its text."),
    "wheel-files": (_table, "More files for the wheel: patterns, each with its folder there."),
    "optional-submodules": (texts, "The git submodules that need not be checked out."),
}

SCHEMA: Schema = {"npu": {key: convert for key, (convert, _) in _KEYS.items()}}
HELP = {f"npu.{key}": meaning for key, (_, meaning) in _KEYS.items()}
