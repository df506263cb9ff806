"""What both reports say."""

import statistics
from collections.abc import Sequence

from hotforge.pgo.plan import Plan
from hotforge.pgo.result import BuildResult

BUILD_COLUMNS = ("Build", "Least", "Median", "Most", "Binaries", "Build time")


def method(plan: Plan, result: BuildResult) -> list[tuple[str, str]]:
    facts = {
        "Source": [str(plan.origin)],
        "Build system": [plan.request.build or " ".join([plan.system, *plan.options])],
        "Python": [plan.python.version] * (plan.system == "wheel"),
        "Plain build": [str(plan.baseline.compiler)] * bool(result.comparison),
        "Optimised build": [result.recipe],
        "Trained on": ["a profile bundle"] if plan.bundle else plan.train,
        "Checked with": [plan.request.check] if plan.request.check else [],
        "Compared on": plan.evaluate,
        "Note": result.notes,
    }
    return [(name, text) for name, texts in facts.items() for text in texts]


def builds(result: BuildResult) -> list[list[str]]:
    def row(name: str, samples: Sequence[float], size: int | None, took: float | None) -> list[str]:
        spread = [f"{how(samples):.4g}" if samples else "" for how in (min, statistics.median, max)]
        return [name, *spread, kilobytes(size), seconds(took)]

    found = result.comparison
    rows = [
        row(
            "optimised", found.candidate_samples if found else (), result.size, result.build_seconds
        )
    ]
    if found:
        rows.insert(
            0, row("plain", found.baseline_samples, result.plain_size, result.plain_build_seconds)
        )
    return rows


def coverage(result: BuildResult) -> str:
    return f"{result.profiled_functions} of {result.functions} ({result.profiled_share:.0%})"


def kilobytes(size: int | None) -> str:
    return "" if size is None else f"{size / 1000:,.0f} kB"


def seconds(taken: float | None) -> str:
    return "" if taken is None else f"{taken:.1f} s"
