"""jobTree's `Target`."""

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
        return str(_context_of(self).shared_dir)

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


class Rules(NamedTuple):
    """The options that apply to every target."""

    memory: int
    cpu: float
    max_memory: int
    max_cpu: float
    max_time: float | None


class TargetJob(Job[None]):
    def __init__(self, target: Target, rules: Rules) -> None:
        self.target, self.rules = target, rules

    def run(self, context: Context) -> None:
        needs, rules, state = self._needs(), self.rules, state_of(self.target)
        if needs.cpus > rules.max_cpu or (needs.memory or 0) > rules.max_memory:
            memory = "" if rules.max_memory == UNSET else f" --maxMemory {size(rules.max_memory)}"
            cpus = "" if rules.max_cpu == UNSET else f" --maxCpus {rules.max_cpu:g}"
            asked = f"{needs.cpus:g} CPUs and {size(needs.memory or 0)}"
            raise MisuseError(f"it asks for {asked}, with{cpus}{memory}", "raise that limit")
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
