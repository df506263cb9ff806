"""Every setting. The keys are the flags of the same names, but for those of the build back ends."""

from hotforge.core.settings import Schema, count, number, switch, text, texts

SETTINGS: Schema = {
    "pgo": {
        "source": text,
        "train": texts,
        "eval": text,
        "check": text,
        "requires": texts,
        "out": text,
        "profile": text,
        "system": text,
        "build": text,
        "option": texts,
        "python": texts,
        "compiler": text,
        "lto": switch,
        "cflags": text,
        "bolt": switch,
        "tune": switch,
        "repair": switch,
        "no-isolation": switch,
        "metric": text,
        "higher-is-better": switch,
        "budget": number,
        "timeout": number,
        "engine": text,
        "workers": count,
        "partition": text,
        "scheduler": text,
        "backend": text,
        "backend-path": texts,
    },
}
