"""The full report: one HTML file that needs nothing else."""

import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from string import Template

from hotforge.pgo import inspection
from hotforge.pgo.comparison import Comparison
from hotforge.pgo.plan import Plan
from hotforge.pgo.reports import facts
from hotforge.pgo.result import BuildResult, Candidate
from hotforge.pgo.toolchains.llvm_profiles import LlvmProfiles

_HOTTEST = 15
_MOST_UNREACHED = 1000
_VERDICTS = {"faster": "faster", "slower": "slower, and not delivered"}
_UNITS = {"wall": "seconds", "cpu": "CPU seconds", "stdout": "the number printed"}


class _Markup(str):
    """Text that is HTML already. All other text is escaped."""


def _parts() -> dict[str, Template]:
    """The template file holds each part after a line `<!-- NAME -->`."""
    text = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    named = (part.partition(" -->\n") for part in text.split("<!-- ")[1:])
    return {name: Template(body.strip()) for name, _, body in named}


class _Page:
    def __init__(self) -> None:
        self.parts = _parts()

    def __call__(self, part: str, **values: object) -> _Markup:
        safe = {k: v if isinstance(v, _Markup) else escape(str(v)) for k, v in values.items()}
        return _Markup(self.parts[part].substitute(safe))

    def each(self, part: str, rows: Iterable[Mapping[str, object]]) -> _Markup:
        return _Markup("\n".join(self(part, **row) for row in rows))


def render(title: str, plan: Plan, result: BuildResult, profile: Mapping[str, bytes]) -> str:
    page, toolchain = _Page(), plan.recipe.toolchain
    tool = toolchain.profdata if isinstance(toolchain, LlvmProfiles) else None
    counts = inspection.by_name(profile, tool)
    hottest = [(name, count) for name, count in Counter(counts).most_common(_HOTTEST) if count]
    names, total = inspection.demangled([name for name, _ in hottest]), sum(counts.values())
    unreached = sorted(name for name, count in counts.items() if not count)
    shown = sorted({*inspection.demangled(unreached[:_MOST_UNREACHED])})
    columns = ("name", "least", "median", "most", "size", "seconds")
    return page(
        "page",
        title=title,
        verdict=result.verdict or "none",
        headline=_headline(page, result.comparison, result.compared_on),
        runs=_runs(page, result.comparison) if result.comparison else "",
        builds=page.each(
            "build", (dict(zip(columns, r, strict=True)) for r in facts.builds(result))
        ),
        candidates=_candidates(page, result.candidates) if result.candidates else "",
        hottest=page.each(
            "function",
            (
                {
                    "name": name,
                    "share": f"{count / total:.1%}",
                    "width": f"{count / hottest[0][1]:.1%}",
                }
                for name, (_, count) in zip(names, hottest, strict=True)
            ),
        ),
        coverage=facts.coverage(result),
        never=result.functions - result.profiled_functions,
        listed=len(shown),
        unreached=page.each("unreached", ({"name": name} for name in shown)),
        method=page.each("fact", ({"name": n, "text": t} for n, t in facts.method(plan, result))),
    )


def _headline(page: _Page, found: Comparison | None, compared_on: str | None) -> _Markup:
    if not found:
        return page("headline", figure="Built", verdict="from a profile", detail="Not compared.")
    detail = "Too few pairs for an interval."
    if found.interval:
        detail = "{:.0%} interval: {:.3f} to {:.3f}.".format(found.confidence, *found.interval)
    workload = (
        "the training command" if compared_on == "train" else "work that it was not trained on"
    )
    return page(
        "headline",
        figure=f"{found.speedup:.2f}\N{MULTIPLICATION SIGN}",
        verdict=f"the plain build's speed: {_VERDICTS.get(found.verdict, 'not significant')}",
        detail=f"{detail} From {len(found.baseline_samples)} pairs of runs on {workload}.",
    )


def _runs(page: _Page, found: Comparison) -> _Markup:
    samples = (*found.baseline_samples, *found.candidate_samples)
    low, high, dice = min(samples) * 0.97, max(samples) * 1.03, random.Random(0)

    def dots(values: Sequence[float], y: int) -> _Markup:
        places = ((110 + 670 * (v - low) / (high - low), y + dice.uniform(-13, 13)) for v in values)
        return page.each("dot", ({"x": f"{x:.1f}", "y": f"{y:.1f}"} for x, y in places))

    ticks = ({"x": 110 + 134 * n, "text": f"{low + (high - low) * n / 5:.3g}"} for n in range(6))
    return page(
        "runs",
        plain=dots(found.baseline_samples, 25),
        optimised=dots(found.candidate_samples, 70),
        ticks=page.each("tick", ticks),
        unit=_UNITS[found.metric],
    )


def _candidates(page: _Page, candidates: Sequence[Candidate]) -> _Markup:
    ordered = sorted(candidates, key=lambda each: (each.status != "chosen", -(each.speedup or 0)))
    rows = (
        {
            "status": each.status,
            "name": each.name,
            "recipe": each.recipe,
            "problem": page("problem", text=each.problem) if each.problem else "",
            "speedup": f"{each.speedup:.3f}" if each.speedup else "",
            "runs": each.runs or "",
            "size": facts.kilobytes(each.size),
            "seconds": facts.seconds(each.build_seconds),
        }
        for each in ordered
    )
    return page("candidates", rows=page.each("candidate", rows))
