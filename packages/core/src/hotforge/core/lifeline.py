"""Ends this process's commands if the process itself is killed.

A shell in a group of its own reads the list of live process groups from a pipe. The kernel
closes that pipe however this process ends, SIGKILL included, and the shell kills the last list.
A command that shares the terminal has no group of its own, and is listed by its process id.
A command's mark is listed before the command starts. It finds a command whose id is not listed
yet, and what has left its session.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from hotforge.core import shutdown

# Each command leads a session. ninja and shells start more groups in it, so /proc is searched.
# A command on the terminal gets SIGTERM first, which sudo passes on to what it runs as root.
_WATCHER = """
while read -r line; do live=$line; done
[ -n "$live" ] || exit 0
groups= family= marks=
for each in $live; do
    case $each in
        -*) groups="$groups $each";;
        =*) marks="$marks -e ${each#=}";;
        *) family="$family $each";;
    esac
done
kill -9 $groups
for round in 1 2 3; do
    for file in ${marks:+$(grep -lsw $marks /proc/[0-9]*/limits)}; do
        file=${file%/*}
        kill -9 "${file##*/}"
    done
    for file in /proc/[0-9]*/stat; do
        read -r line <"$file" || continue
        set -- ${line##*) }
        case " $live " in *" -$4 "*) kill -9 "-$3";; esac
    done
done
[ -n "$family" ] || exit 0
add_offspring() {
    known=
    while [ "$known" != "$family" ]; do
        known=$family
        for file in /proc/[0-9]*/stat; do
            read -r line <"$file" || continue
            pid=${line%% *}
            set -- ${line##*) }
            case "$family " in *" $pid "*) ;; *" $2 "*) family="$family $pid";; esac
        done
    done
}
add_offspring
kill -TERM $family
sleep 2
add_offspring
kill -9 $family
"""


class _Lifeline:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.targets: dict[int, str] = {}
        self.pipe: int | None = None

    def tell(self) -> None:
        line = " ".join(self.targets.values()).encode() + b"\n"
        try:
            os.write(self.start(), line)
        except BrokenPipeError:
            self.close()
            os.write(self.start(), line)

    def start(self) -> int:
        if self.pipe is None:
            reader, self.pipe = os.pipe()
            actions: list[tuple[object, ...]] = [(os.POSIX_SPAWN_DUP2, reader, 0)]
            actions += [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
            os.posix_spawn("/bin/sh", ["sh", "-c", _WATCHER], {}, file_actions=actions, setpgroup=0)
            os.close(reader)
        return self.pipe

    def close(self) -> None:
        if self.pipe is not None:
            os.close(self.pipe)
            self.pipe = None


_current = _Lifeline()


def _forget_parent() -> None:
    global _current
    _current.close()
    _current = _Lifeline()


os.register_at_fork(after_in_child=_forget_parent)


def prepare() -> None:
    """Start the watcher now, so that starting it does not disturb a timed command."""
    with _current.lock:
        _current.start()


@contextmanager
def holding_mark(mark: int | None) -> Iterator[None]:
    """An exception, such as Ctrl-C's while a command starts, kills all that bears the mark."""
    if not mark:
        yield
        return
    with _current.lock:
        _current.targets[mark] = f"={mark}"
        _current.tell()
    try:
        yield
    except BaseException:
        shutdown.stop(None, grace=0, mark=mark)  # If this is interrupted, the mark stays listed.
        release(mark)
        raise
    release(mark)


def hold(pid: int, *, leads_session: bool = True) -> None:
    with _current.lock:
        _current.targets[pid] = f"-{pid}" if leads_session else str(pid)
        _current.tell()


def release(pid_or_mark: int) -> None:
    with _current.lock:
        _current.targets.pop(pid_or_mark, None)
        _current.tell()
