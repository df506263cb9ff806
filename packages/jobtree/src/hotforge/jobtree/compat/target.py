"""jobTree's `Target`."""

import logging
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hotforge.core.errors import UsageError
from hotforge.jobtree.context import Context
from hotforge.jobtree.jobs import Command, Job, name_of
from hotforge.jobtree.protocol import Needs, size

UNSET = sys.maxsize

Arguments = Sequence[Any]
Keywords = Mapping[str, Any] | None


class MisuseError(UsageError, RuntimeError):
    """jobTree raises `RuntimeError` for these."""


@dataclass
class _State:
    time: float
    memory: int
    cpu: float
    children: list["Target"] = field(default_factory=list)
    commands: list[tuple[str, float]] = field(default_factory=list)
    follow_on: "Target | None" = None
    context: Context | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A child may hold the target that made it."""
        return vars(self) | {"context": None}


def state_of(target: "Target") -> _State:
    if not isinstance(target, Target):
        raise MisuseError(f"{target!r} is not a Target", "give an instance of a subclass of Target")
    state: _State | None = vars(target).get("_Target__state")
    if state is None:
        raise MisuseError(
            f"{type(target).__name__} did not call Target.__init__",
            "call Target.__init__(self) in its own __init__",
        )
    return state


def _context_of(target: "Target") -> Context:
    if not (context := state_of(target).context):
        raise MisuseError(f"{type(target).__name__} is not running", "call this from its run()")
    return context


class Target:
    """`time` is an estimate, for batching. `memory` is reserved, but is no limit."""

    globalTempDir: str | None = None
    """Set by `getGlobalTempDir`, and passed on to the follow-on."""

    def __init__(self, time: float = UNSET, memory: int = UNSET, cpu: float = UNSET) -> None:
        self.__state = _State(time, memory, cpu)

    def run(self) -> None:
        """Subclasses do their work here."""

    def addChildTarget(self, childTarget: "Target") -> None:
        state_of(childTarget)
        state_of(self).children.append(childTarget)

    def addChildFn(
        self, fn: Callable[..., object], args: Arguments = (), kwargs: Keywords = None,
        time: float = UNSET, memory: int = UNSET, cpu: float = UNSET,
    ) -> None:  # fmt: skip
        self.addChildTarget(_Call(fn, args, kwargs, False, time, memory, cpu))

    def addChildTargetFn(
        self, fn: Callable[..., object], args: Arguments = (), kwargs: Keywords = None,
        time: float = UNSET, memory: int = UNSET, cpu: float = UNSET,
    ) -> None:  # fmt: skip
        self.addChildTarget(_Call(fn, args, kwargs, True, time, memory, cpu))

    def addChildCommand(self, childCommand: str, runTime: float = UNSET) -> None:
        state_of(self).commands.append((str(childCommand), float(runTime)))

    def setFollowOnTarget(self, followOn: "Target") -> None:
        state_of(followOn)
        if state_of(self).follow_on is not None:
            fix = "let the first follow-on set the second"
            raise MisuseError(f"{type(self).__name__} has a follow-on already", fix)
        state_of(self).follow_on = followOn

    def setFollowOnFn(
        self, fn: Callable[..., object], args: Arguments = (), kwargs: Keywords = None,
        time: float = UNSET, memory: int = UNSET, cpu: float = UNSET,
    ) -> None:  # fmt: skip
        self.setFollowOnTarget(_Call(fn, args, kwargs, False, time, memory, cpu))

    def setFollowOnTargetFn(
        self, fn: Callable[..., object], args: Arguments = (), kwargs: Keywords = None,
        time: float = UNSET, memory: int = UNSET, cpu: float = UNSET,
    ) -> None:  # fmt: skip
        self.setFollowOnTarget(_Call(fn, args, kwargs, True, time, memory, cpu))

    @staticmethod
    def makeTargetFn(
        fn: Callable[..., object], args: Arguments = (), kwargs: Keywords = None,
        time: float = UNSET, memory: int = UNSET, cpu: float = UNSET,
    ) -> "Target":  # fmt: skip
        return _Call(fn, args, kwargs, True, time, memory, cpu)

    def getLocalTempDir(self) -> str:
        return str(_context_of(self).local_dir)

    def getGlobalTempDir(self) -> str:
        if self.globalTempDir is None:
            self.globalTempDir = str(_context_of(self).shared_dir)
        return self.globalTempDir

    def setGlobalTempDir(self, globalTempDir: str) -> None:
        self.globalTempDir = globalTempDir

    def isGlobalTempDirSet(self) -> bool:
        return self.globalTempDir is not None

    def logToMaster(self, string: object) -> None:
        _context_of(self).message(str(string))

    def getMemory(self) -> int:
        return state_of(self).memory

    def getCpu(self) -> float:
        return state_of(self).cpu

    def getRunTime(self) -> float:
        return state_of(self).time

    def getFollowOn(self) -> "Target | None":
        return state_of(self).follow_on

    def getChildren(self) -> list["Target"]:
        return state_of(self).children[:]

    def getChildCommands(self) -> list[tuple[str, float]]:
        return state_of(self).commands[:]


class _Call(Target):
    def __init__(
        self, fn: Callable[..., object], args: Arguments, kwargs: Keywords, gets_target: bool,
        time: float, memory: int, cpu: float,
    ) -> None:  # fmt: skip
        super().__init__(time, memory, cpu)
        self.fn, self.args, self.kwargs, self.gets_target = fn, args, kwargs, gets_target

    def run(self) -> None:
        self.fn(*[self] * self.gets_target, *self.args, **self.kwargs or {})


class _Shell(Target):
    def __init__(self, line: str, time: float) -> None:
        super().__init__(time)
        self.line = line

    def run(self) -> None:
        Command(self.line).run(_context_of(self))


def shell(line: str) -> Target:
    """Return a target that runs a line for the shell."""
    return _Shell(line, UNSET)


class Rules(NamedTuple):
    """The options that apply to every target."""

    memory: int
    cpu: float
    max_memory: int
    max_cpu: float
    max_time: float | None
    big_memory_threshold: int = UNSET
    big_cpu_threshold: float = UNSET
    big_max_memory: int = UNSET
    big_max_cpu: float = UNSET

    def require_allowed(self, needs: Needs) -> None:
        memory = needs.memory or 0
        if memory > self.big_memory_threshold or needs.cpus > self.big_cpu_threshold:
            flag, max_cpu, max_memory = "--bigMax", self.big_max_cpu, self.big_max_memory
        else:
            flag, max_cpu, max_memory = "--max", self.max_cpu, self.max_memory
        if needs.cpus > max_cpu:
            problem = f"it asks for {needs.cpus:g} CPUs, with {flag}Cpus {max_cpu:g}"
        elif memory > max_memory:
            problem = f"it asks for {size(memory)}, with {flag}Memory {size(max_memory)}"
        else:
            return
        raise MisuseError(problem, "raise that limit")


def _tell_sonlib_the_log_level() -> None:
    """Scripts pass sonLib's `getLogLevelString()` on to the programs that they start."""
    if sonlib := sys.modules.get("sonLib.bioio"):
        level = logging.getLogger().level
        name = logging.getLevelName(level) if level in (logging.DEBUG, logging.INFO) else "CRITICAL"
        vars(sonlib)["logLevelString"] = "OFF" if level > logging.CRITICAL else name


class TargetJob(Job[None]):
    def __init__(self, target: Target, rules: Rules) -> None:
        self.target, self.rules = target, rules

    def run(self, context: Context) -> None:
        rules, state = self.rules, state_of(self.target)
        rules.require_allowed(self._needs())
        _tell_sonlib_the_log_level()
        state.context = context
        self.target.run()
        children, follow_on = (
            [*state.children, *(_Shell(*c) for c in state.commands)],
            state.follow_on,
        )
        state.children, state.commands, state.follow_on = [], [], None
        for child in children:
            context.add_child(TargetJob(child, rules))
        if follow_on:
            if self.target.globalTempDir is not None:
                follow_on.globalTempDir = self.target.globalTempDir
            context.set_follow_on(TargetJob(follow_on, rules))

    def _name(self) -> str:
        if isinstance(self.target, _Call):
            return name_of(self.target.fn)
        return "Command" if isinstance(self.target, _Shell) else type(self.target).__qualname__

    def _needs(self) -> Needs:
        state, rules = state_of(self.target), self.rules
        return Needs(
            cpus=max(float(rules.cpu if state.cpu == UNSET else state.cpu), 0.25),
            memory=int(rules.memory if state.memory == UNSET else state.memory) or None,
            time=rules.max_time,
            memory_is_limit=False,
            expected_time=None if state.time >= UNSET else float(state.time),
        )
