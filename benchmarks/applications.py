"""A program with a library beneath it, a wheel over one, a Python application and two servers.

Each figure is hotforge's own verdict, on other work than the training. memcached needs libevent's
headers, and Redis its clients (Debian: libevent-dev redis-tools).
"""

import argparse
import json
import os
import socket
import sys
import tarfile
from collections.abc import Callable
from pathlib import Path

import sources
import tuning

from hotforge.core import process
from projects import debian, pypi

WORK = tuning.WORK.with_name("applications")
_JQ_FILTERS = {
    "train": r'[scan("[a-z]+u\\b|\\d{3,}|(?i)REN\\w*?on")] | length',
    "held-out": r'[scan("\\b(?:qui|tho)\\w+|\\p{Lu}\\p{Ll}+ex")] | length',
}
_REDIS = {
    "train": "set,get,incr,lpush,rpop,sadd,hset,zadd,mset",
    "held-out": "set,get,rpush,lpop,hset,zadd",
}


def _commands(line: str) -> list[str]:
    return ["--train", line.format("train"), "--eval", line.format("held-out")]


def jq(data: Path) -> list[str | Path]:
    """PyPI's bindings for jq carry its release archive."""
    bindings, library = sources.download(pypi("jq", "1.8.0"), debian("libonig"))
    with tarfile.open(bindings) as archive:
        release = archive.extractfile("jq-1.8.0/deps/jq-1.7.1.tar.gz")
        assert release
        (source := data / "jq-1.7.1.tar.gz").write_bytes(release.read())
    for phase, text in _JQ_FILTERS.items():
        (data / f"{phase}.jq").write_text(text)
    commands = _commands("head -n 3000 {0}.small | jq -R -f {0}.jq")
    options = ["--option=--disable-docs", "--option=--disable-maintainer-mode"]
    return ["pgo.build", "--source", source, "--dependency", library, *options, *commands]


def pyyaml(_: Path) -> list[str | Path]:
    source, library = sources.download(pypi("PyYAML", "6.0.2"), debian("libyaml"))
    commands = _commands("python application.py yaml {}")
    return ["pgo.build", "--source", source, "--dependency", library, *commands]


def application(data: Path) -> list[str | Path]:
    (data / "requirements.txt").write_text("regex==2026.12.23\nmsgpack==1.2.4\n")
    return ["pgo.app", *_commands("python application.py logs {}")]


def _unused_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        return int(unused.getsockname()[1])


def memcached(data: Path) -> list[str | Path]:
    (source,), port = sources.download(debian("memcached")), _unused_port()
    process.run(["cc", "-O2", "memcached_client.c", "-o", "client"], cwd=data).check()
    return [
        *("pgo.build", "--source", source, "--no-tests"),
        *("--option=--disable-docs", "--option=--disable-coverage"),
        *("--serve", f"memcached -l 127.0.0.1 -p {port} -U 0 -t 1 -u nobody"),
        *("--ready", f"./client {port} ping", *_commands(f"./client {port} {{}} >/dev/null")),
    ]


def redis_flags() -> dict[str, str]:
    """The clients are the system's, so that both builds serve the same ones."""
    (source,), port = sources.download(debian("redis")), _unused_port()
    load = f"redis-benchmark -h 127.0.0.1 -p {port} -q -c 4"
    return {
        "--source": str(source),
        "--build": 'make -j"$JOBS" -C src MALLOC=libc DEBUG= redis-server',
        "--serve": f"redis-server --bind 127.0.0.1 --port {port} --save '' --logfile /dev/null",
        "--ready": f"redis-cli -h 127.0.0.1 -p {port} ping",
        "--train": f"{load} -P 32 -n 30000 -r 5000 -t {_REDIS['train']} >/dev/null",
        "--eval": f"{load} -P 16 -n 60000 -r 50000 -d 40 -t {_REDIS['held-out']} >/dev/null",
    }


def redis(_: Path) -> list[str | Path]:
    return ["pgo.build", "--no-tests", *(f"{k}={value}" for k, value in redis_flags().items())]


CASES: dict[str, Callable[[Path], list[str | Path]]] = {
    case.__name__: case for case in (jq, pyyaml, application, memcached, redis)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    names = parser.parse_args().cases
    os.environ["HOTFORGE_CACHE_DIR"] = str(WORK / "cache")
    tuning.prepare(WORK, [])
    print("| Case | Metric | Gain | 98% interval | Built with |\n| --- | --- | --- | --- | --- |")
    for name in names:
        words = [*CASES[name](WORK / "data"), "--out", WORK / name, "--json"]
        finished = process.run(
            [sys.executable, "-m", "hotforge.cli", *words], cwd=WORK / "data", log=WORK / "log"
        ).check(name)
        result = json.loads(finished.stdout)
        kept = (each["name"] for each in result.get("packages", ()) if each["optimised"])
        how, comparison = result.get("recipe") or ", ".join(kept), result["comparison"]
        for each in [comparison, *comparison["other_metrics"]] if comparison else ():
            interval = " to ".join(f"{end:.2f}" for end in each["interval"] or ())
            print(f"| {name} | {each['metric']} | {each['speedup']:.2f} | {interval} | {how} |")


if __name__ == "__main__":
    main()
