"""Fills the two report templates: a full one in HTML, and a short one for a pull request."""

import os
import random
import re
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import jinja2

from hotforge import probes
from hotforge.core import files
from hotforge.pgo.benchmark.comparison import Comparison, advice, figure, withheld
from hotforge.pgo.lines.profile import LineProfile
from hotforge.pgo.profiles import functions
from hotforge.pgo.profiles.inspection import Counts
from hotforge.pgo.reports.annotating import Annotated, Row
from hotforge.pgo.reports.result import UNVERIFIED, BuildResult, Candidate
from hotforge.pgo.workloads import time_profile
from hotforge.pgo.workloads.time_profile import Share

_SMALL_GAIN = 1.1
_HOTTEST_SHOWN = 15
_MAX_UNREACHED_SHOWN = 1000
_NAMED_FIRST, _NOTABLE_SHARE = 5, 0.01
_METRICS = {"wall": "wall time", "cpu": "processor time", "stdout": "the number printed"}
_PLOT_LEFT, _PLOT_WIDTH, _PLOT_TICKS = 110, 670, 6


@dataclass(frozen=True)
class Report:
    title: str
    result: BuildResult
    method: Sequence[tuple[str, str]]
    """How the builds were made and run, as pairs of a label and a text."""
    counts: Counts

    lines: LineProfile | None = None

    def html(self) -> str:
        return self._render("report.html.jinja")

    def markdown(self) -> str:
        return self._render("report.md.jinja")

    def _render(self, name: str) -> str:
        result, annotated = self.result, self.lines and Annotated(self.lines)
        return render(
            name, report=self, result=result, comparison=result.comparison, annotated=annotated
        )

    @property
    def next_step(self) -> str:
        return next_step(self.result)

    @property
    def advice(self) -> str:
        return advice(self.result.comparison) if self.result.comparison else ""

    @property
    def refusal(self) -> str:
        if not (found := self.result.comparison) or found.is_deliverable:
            return ""
        return f"The build was not delivered: {withheld(found, 'it')[0]}."

    @property
    def caveat(self) -> str:
        return "" if self.result.verified else UNVERIFIED

    @property
    def metric(self) -> str:
        """The metric, with its unit and its direction."""
        if not (found := self.result.comparison):
            return ""
        unit = f", in {found.unit}" if found.unit else ""
        direction = "higher" if found.higher_is_better else "lower"
        return f"{_METRICS.get(found.metric, found.metric)}{unit}; {direction} is better"

    @cached_property
    def facts(self) -> list[tuple[str, str]]:
        result = self.result
        facts = [*self.method]
        if result.comparison:
            facts.append(("Metric", self.metric))
            facts += [("Read from lines like", each) for each in result.comparison.lines_read[:1]]
            facts += [("Further metric", str(each)) for each in result.comparison.other_metrics]
        huge_pages = getattr(probes.probe("allocators").value, "huge_pages", None)
        facts += [
            ("Huge pages", f"the kernel's mode is {huge_pages or 'never'}"),
            (
                "Processor",
                f"{probes.probe('cpu_arch').reason}, {len(os.sched_getaffinity(0))} available",
            ),
            ("Load average", "{:.2f}, {:.2f}, {:.2f}".format(*os.getloadavg())),
            ("Date", time.strftime("%Y-%m-%d %H:%M %Z")),
        ]
        return facts + [("Note", each) for each in result.notes]

    @property
    def table(self) -> list[list[str]]:
        """The plain and the optimised build side by side. The first row is the heading."""
        result, found = self.result, self.result.comparison
        return [
            ["Build", "Minimum", "Median", "Maximum", "Peak memory", "Binaries", "Build time"],
            [
                "plain",
                *_spread(found.baseline_samples if found else ()),
                _megabytes(result.plain_peak_memory),
                _kilobytes(result.plain_size),
                _seconds(result.plain_build_seconds),
            ],
            [
                "optimised",
                *_spread(found.candidate_samples if found else ()),
                _megabytes(result.peak_memory),
                _kilobytes(result.size),
                _seconds(result.build_seconds),
            ],
        ]

    @property
    def candidates(self) -> list[Candidate]:
        """The chosen one, and then the others by their speed."""
        return sorted(
            self.result.candidates, key=lambda c: (c.status != "chosen", -(c.speedup or 0))
        )

    @property
    def parts(self) -> list[tuple[str, float, float]]:
        """Each binary, library and so on, with its milliseconds before and after."""
        return self._before_and_after(time_profile.by_part)

    @property
    def hottest(self) -> list[tuple[str, float, float]]:
        """The build's own functions that took most time, with the milliseconds before and after."""
        return self._before_and_after(lambda shares: [s for s in shares if s.kind == "own"])

    def _before_and_after(
        self, select: Callable[[Sequence[Share]], Sequence[Share]]
    ) -> list[tuple[str, float, float]]:
        sides: list[dict[str, float]] = [defaultdict(float), defaultdict(float)]
        profiles = self.result.plain_hotspots, self.result.hotspots
        for side, profile in zip(sides, profiles, strict=True):
            for each in select(profile.shares) if profile else ():
                assert profile
                side[each.name] += each.share * profile.seconds * 1000
        rows = [(name, sides[0][name], sides[1][name]) for name in {*sides[0], *sides[1]}]
        return sorted(rows, key=lambda row: -max(row[1:]))[:_HOTTEST_SHOWN]

    @property
    def missed(self) -> str:
        return about_untrained(self.result)

    @property
    def unreached(self) -> list[str]:
        names = sorted(name for name, count in self.counts.by_name.items() if not count)
        return sorted({*functions.demangled(names[:_MAX_UNREACHED_SHOWN])})

    @staticmethod
    def plot(found: Comparison) -> dict[str, list[tuple[float, float]]]:
        """Each run's place in the picture, and each tick's place and value."""
        samples = (*found.baseline_samples, *found.candidate_samples)
        low, high, jitter = min(samples) * 0.97, max(samples) * 1.03, random.Random(0)

        def across(value: float) -> float:
            return round(_PLOT_LEFT + _PLOT_WIDTH * (value - low) / (high - low), 1)

        def dots(values: Sequence[float], down: int) -> list[tuple[float, float]]:
            return [(across(each), round(down + jitter.uniform(-13, 13), 1)) for each in values]

        ticks = (low + (high - low) * number / (_PLOT_TICKS - 1) for number in range(_PLOT_TICKS))
        return {
            "plain": dots(found.baseline_samples, 25),
            "optimised": dots(found.candidate_samples, 70),
            "ticks": [(across(value), value) for value in ticks],
        }


def render(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=".html" in template,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"code": _code_span, "kilobytes": _kilobytes, "seconds": _seconds}
    environment.filters |= {"figure": figure, "remarks": _remarks_on}
    return environment.get_template(template).render(values)


def write(path: Path, text: str) -> None:
    with files.replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="replace")


def _remarks_on(row: Row) -> Iterator[str]:
    if (loop := row.loop) and loop.share >= _NOTABLE_SHARE:
        yield " ".join([f"This loop has {loop.share:.1%} of the time.", *loop.remarks[:1]])
    if (line := row.hot) and line.share >= _NOTABLE_SHARE:
        causes = [
            e for e in line.causes if (e.name or e.kind != "own") and e.share > line.share / 5
        ]
        if causes:
            yield ", ".join(f"{each.share:.1%} in {each}" for each in causes)
        yield from line.remarks[:2] if line.causes[0].kind == "own" else ()
        if line.mispredictions or line.cache_misses:
            wrong, misses = line.mispredictions or 0, line.cache_misses or 0
            yield f"{wrong:,} mispredictions, {misses:,} cache misses"


def next_step(result: BuildResult) -> str:
    """Where the compilers have gained little, the top finding in the winner's source."""
    found = result.hotspots.findings if result.hotspots else ()
    is_small = result.speedup is not None and result.speedup < _SMALL_GAIN
    return f"More is to be gained at {found[0]}" if found and is_small else ""


def about_untrained(result: BuildResult) -> str:
    """A sentence on the time that --eval spends in code without a profile, if that is notable."""
    total = sum(each.share for each in result.untrained)
    if total < _NOTABLE_SHARE:
        return ""
    first = ", ".join(f"{each.name} {each.share:.1%}" for each in result.untrained[:_NAMED_FIRST])
    return (
        f"--eval spends {total:.0%} of its time in functions that training never ran: {first}. "
        "Add a --train command that runs them."
    )


def _spread(samples: Sequence[float]) -> list[str]:
    return [figure(how(samples)) if samples else "" for how in (min, statistics.median, max)]


def _kilobytes(size: int | None) -> str:
    return "" if size is None else f"{size / 1e3:,.0f} kB"


def _megabytes(size: int | None) -> str:
    return "" if size is None else f"{size / 1e6:,.1f} MB"


def _seconds(taken: float | None) -> str:
    return "" if taken is None else f"{taken:.1f} s"


def _code_span(text: str) -> str:
    """So that the user's text is never read as Markdown or HTML."""
    fence = "`" * (1 + max(map(len, re.findall(r"`+", text)), default=0))
    pad = " " if "`" in text else ""
    return f"{fence}{pad}{' '.join(text.splitlines())}{pad}{fence}"
