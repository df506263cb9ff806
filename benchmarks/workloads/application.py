"""`application.py TASK PHASE`: a small application that searches logs, or one that reads YAML."""

import importlib
import json
import sys
import zlib

from corpus import Writer  # type: ignore[import-not-found]

packages = importlib.import_module("packages")


def search_logs(phase: str) -> bytes:
    regex, msgpack = map(importlib.import_module, ("regex", "msgpack"))
    with open(f"{phase}.small", encoding="utf-8") as stream:
        lines = stream.readlines()
    patterns = [regex.compile(each) for each in packages.PATTERNS[phase]]
    return bytes(msgpack.dumps([[len(p.findall(line)) for line in lines] for p in patterns]))


def read_yaml(phase: str) -> bytes:
    yaml = importlib.import_module("yaml")
    data = packages.records(Writer(phase))
    text = yaml.dump(data, Dumper=yaml.CSafeDumper, allow_unicode=True) * 30
    events = list(yaml.parse(text, Loader=yaml.CSafeLoader))
    return json.dumps(yaml.emit(events, Dumper=yaml.CSafeDumper)).encode()


if __name__ == "__main__":
    task, phase = sys.argv[1:]
    print(zlib.crc32({"logs": search_logs, "yaml": read_yaml}[task](phase)))
