"""Every setting. The keys are the flags of the same names."""

from hotforge.core.settings import Schema, number, switch, text, texts

SETTINGS: Schema = {
    "pgo": {
        "source": text,
        "train": texts,
        "eval": text,
        "check": text,
        "requires": texts,
        "out": text,
        "profile": text,
        "python": text,
        "compiler": text,
        "lto": switch,
        "cflags": text,
        "metric": text,
        "higher-is-better": switch,
        "budget": number,
        "timeout": number,
    },
    "npu": {"package": text},
}
