"""The report that goes beside the wheel, in Markdown."""

import re
import shlex
import statistics

from hotforge.pgo.plan import Plan
from hotforge.pgo.result import BuildResult


def render(title: str, plan: Plan, result: BuildResult) -> str:
    lines = [f"# {_code(title)}", "", f"**{result.comparison or 'Not compared.'}**", ""]
    if result.verdict == "slower":
        lines += ["No wheel was written.", ""]
    if comparison := result.comparison:
        lines += ["| Build | Least | Median | Most |", "| --- | --- | --- | --- |"]
        for name, samples in (
            ("plain", comparison.baseline_samples),
            ("optimised", comparison.candidate_samples),
        ):
            figures = (min(samples), statistics.median(samples), max(samples))
            lines.append(f"| {name} | {' | '.join(f'{each:.4g}' for each in figures)} |")
        lines.append("")
    facts = {
        "Source": [str(plan.origin)],
        "Python": [plan.python.version],
        "Compiler, in every build": [result.compiler],
        "Flags added": [shlex.join(result.flags)] if result.flags else [],
        "Trained on": ["a profile bundle"] if plan.bundle else plan.train,
        "Checked with": [plan.check] if plan.check else [],
        "Compared on": plan.evaluate,
        "Note": result.notes,
    }
    lines += [f"- {name}: {_code(text)}" for name, texts in facts.items() for text in texts]
    lines.append(
        f"- Functions with a profile: {result.profiled_functions} of {result.functions} "
        f"({result.profiled_share:.0%})"
    )
    return "\n".join(lines) + "\n"


def _code(text: str) -> str:
    """A code span, so that the user's text is never read as Markdown or HTML."""
    fence = "`" * (1 + max(map(len, re.findall(r"`+", text)), default=0))
    pad = " " if "`" in text else ""
    return f"{fence}{pad}{' '.join(text.splitlines())}{pad}{fence}"
